"""One run of a command or of `am.report`: its settings, and the public calls that they come to."""

"""Files in, and tables, verdicts, charts and reports out. No metric is defined here."""

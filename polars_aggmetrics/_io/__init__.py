"""Files in and out. No metric is defined here."""

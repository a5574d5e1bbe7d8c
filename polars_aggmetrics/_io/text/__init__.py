"""CSV, JSON and spreadsheets, as people and programs save them."""

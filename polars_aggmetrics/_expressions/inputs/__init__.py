"""Reading an expression's input columns: encoding them, and checking their values."""

"""What a cell means: a number, a date, a list or a category, however it is written."""

"""Schema inference: the type of each column of a table, and the task that it poses."""

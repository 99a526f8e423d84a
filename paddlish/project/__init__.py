"""`paddlish init` and `paddlish check`."""

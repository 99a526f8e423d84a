"""Dense, lazy and sparse updates, and model averaging."""

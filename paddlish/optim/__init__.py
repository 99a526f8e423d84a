"""Dense, lazy and sparse updates, learning rate schedules and model averaging."""

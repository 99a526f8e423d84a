"""Lowering of recurrences and of the ops over whole sequences."""

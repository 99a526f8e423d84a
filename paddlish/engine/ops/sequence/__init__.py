"""Lowering of recurrences and of the ops over entire sequences."""

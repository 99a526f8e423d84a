"""Recurrences, and the ops over entire sequences."""

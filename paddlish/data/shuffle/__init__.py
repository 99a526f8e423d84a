"""Shuffling by random keys, in memory or on disk."""

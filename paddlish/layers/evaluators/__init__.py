"""Evaluators, which report metrics."""

"""Optimizer steps: dense, lazy and sparse."""

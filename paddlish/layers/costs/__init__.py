"""Costs, which PyTorch calls losses."""

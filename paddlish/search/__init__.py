"""Hyperparameter search with Optuna: `paddlish tune`."""

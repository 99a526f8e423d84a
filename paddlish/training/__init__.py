"""The jobs of `paddlish train`: their flags, the training loop, evaluation and logging."""

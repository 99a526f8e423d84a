"""Scores a trained model on labelled data: `paddlish evaluate` and `TrainedModel.evaluate`."""

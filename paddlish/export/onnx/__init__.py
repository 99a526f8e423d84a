"""A model's unrewritten graph as an ONNX one, op by op."""

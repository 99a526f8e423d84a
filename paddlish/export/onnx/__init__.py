"""ONNX export: translates a model's unoptimized graph, op by op."""

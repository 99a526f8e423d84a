"""Lowering of convolution and 2-D pooling."""

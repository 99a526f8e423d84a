"""Convolution and 2-D pooling."""

"""2-D convolution and pooling, on images with channels last (NHWC)."""

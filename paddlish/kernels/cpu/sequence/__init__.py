"""Sequence kernels: RNN cells, segment max, beam search, CRF, CTC, ranking and metrics."""

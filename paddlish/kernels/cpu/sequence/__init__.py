"""Kernels over whole sequences: RNN cells, beam search, CRF, CTC and ranking."""

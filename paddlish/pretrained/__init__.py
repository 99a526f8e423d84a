"""Reads Hugging Face models: their files, architectures, weights and tokenizers."""

"""Collation: from the samples that a provider yields to checked arrays."""

"""Collation: from the samples that a provider yields to validated, columnar arrays."""

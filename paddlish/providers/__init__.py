"""The built-in providers, which read common formats and fit vocabularies and scaling to them."""

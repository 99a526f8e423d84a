"""The models that `init` writes: one recipe for tables, one for texts and one for tagging."""

"""`paddlish serve`: a model that answers JSON over HTTP."""

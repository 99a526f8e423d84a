"""Numba extensions that turn a kernel into object code. Imported only if the cache lacks one."""

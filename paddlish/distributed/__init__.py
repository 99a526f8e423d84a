"""Training one model on several MPI ranks. Only `world` imports mpi4py."""

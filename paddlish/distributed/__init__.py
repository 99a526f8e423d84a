"""Data-parallel training over MPI. mpi4py is imported only once a process becomes a rank."""

"""The ops of the IR and the functions that build them, a module for each family."""

"""`paddlish init`: from a data file to a project that trains as it is."""

"""Feature encoders: from the fields of a file to the values of a slot."""

"""The data loader: from a provider and a file list to passes of batches."""

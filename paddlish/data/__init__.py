"""The data pipeline: the `@provider` contract, collation, shuffling and batching."""

"""What a data provider imports: `@provider` and the input types.

Providers written for Paddle also count on the star import for a few standard modules, and on
Python 2's `xrange` and `cPickle`.
"""

import collections
import functools
import itertools
import logging

from paddlish.data.chunks import Column
from paddlish.data.collate.blocks import Block
from paddlish.data.hashing import hash_id, hash_ids
from paddlish.data.input_types import (
    dense_slot,
    dense_vector,
    dense_vector_sequence,
    dense_vector_sub_sequence,
    index_slot,
    integer_sequence,
    integer_value,
    integer_value_sequence,
    integer_value_sub_sequence,
    sparse_binary_vector,
    sparse_binary_vector_sequence,
    sparse_binary_vector_sub_sequence,
    sparse_float_vector,
    sparse_float_vector_sequence,
    sparse_float_vector_sub_sequence,
    sparse_non_value_slot,
    sparse_value_slot,
    sparse_vector,
    sparse_vector_sequence,
    sparse_vector_sub_sequence,
)
from paddlish.data.provider import CacheType, provider
from paddlish.graph.slots import DataType, InputType, SequenceType
from paddlish.trainer.python2 import cPickle, xrange

__all__ = [
    "Block",
    "CacheType",
    "Column",
    "DataType",
    "InputType",
    "SequenceType",
    "cPickle",
    "collections",
    "dense_slot",
    "dense_vector",
    "dense_vector_sequence",
    "dense_vector_sub_sequence",
    "functools",
    "hash_id",
    "hash_ids",
    "index_slot",
    "integer_sequence",
    "integer_value",
    "integer_value_sequence",
    "integer_value_sub_sequence",
    "itertools",
    "logging",
    "provider",
    "sparse_binary_vector",
    "sparse_binary_vector_sequence",
    "sparse_binary_vector_sub_sequence",
    "sparse_float_vector",
    "sparse_float_vector_sequence",
    "sparse_float_vector_sub_sequence",
    "sparse_non_value_slot",
    "sparse_value_slot",
    "sparse_vector",
    "sparse_vector_sequence",
    "sparse_vector_sub_sequence",
    "xrange",
]

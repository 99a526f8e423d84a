"""Reads bytes with a built-in provider, and gives plain lists back."""

import io
from itertools import pairwise

from paddlish.data.collate.unknown_labels import MarkedLabels
from paddlish.providers.formats.files import from_stream
from paddlish.providers.registry import FittedState, decode, make_reader


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data


def trained(folder, name, data, **options):
    """The reader as it comes back from `provider.json`."""
    path = folder / "train"
    path.write_bytes(as_bytes(data))
    fitted = FittedState(name, options, make_reader(name, options).fit([str(path)]))
    return decode(fitted.encoded, "provider.json").reader()


def inputs(reader):
    return [slot for slot in reader.types if not reader.is_target(slot)]


def read(reader, data, wanted=None):
    slots = {name: [] for name in wanted or reader.types}
    for block in reader.blocks(from_stream(io.BytesIO(as_bytes(data)), "test"), list(slots)):
        for name, column in block.columns.items():
            if isinstance(column, MarkedLabels):  # As in training.
                raise column.error()
            values = column.values.tolist()
            if column.weights is not None:
                values = list(zip(values, column.weights.tolist(), strict=True))
            for bounds in column.offsets:
                values = [values[a:b] for a, b in pairwise(bounds)]
            slots[name] += values
    return slots


def unlabelled(reader, data):
    return read(reader, data, inputs(reader))

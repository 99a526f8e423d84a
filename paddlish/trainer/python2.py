"""Python 2's `xrange` and `cPickle`, which Paddle's star imports gave."""

import io
import pickle
from typing import IO, Any


class xrange:
    """A `range` that takes whole floats, since `/` gave an integer in Python 2."""

    def __new__(cls, *bounds: Any) -> Any:
        if odd := [x for x in bounds if isinstance(x, float) and not x.is_integer()]:
            raise TypeError(f"xrange needs whole numbers, got {odd[0]}; Python 2's / is now //")
        return range(*(int(x) if isinstance(x, float) else x for x in bounds))


class _Pickle:
    """`pickle`, which also reads Python 2's strings: as text if they are UTF-8, or as bytes."""

    def __getattr__(self, name: str) -> Any:
        return getattr(pickle, name)

    def loads(self, data: bytes, **options: Any) -> Any:
        return self.load(io.BytesIO(data), **options)

    def load(self, file: IO[bytes], **options: Any) -> Any:
        if options or not getattr(file, "seekable", bool)():
            return pickle.load(file, **options)
        start = file.tell()
        try:
            return pickle.load(file)
        except UnicodeDecodeError:
            file.seek(start)
            return _decoded(pickle.load(file, encoding="bytes"))


def _decoded(value: Any) -> Any:
    if type(value) in (list, tuple, set):
        return type(value)(map(_decoded, value))
    if type(value) is dict:
        return {_decoded(key): _decoded(x) for key, x in value.items()}
    try:
        return value.decode() if type(value) is bytes else value
    except UnicodeDecodeError:
        return value


cPickle = _Pickle()

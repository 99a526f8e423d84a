"""Initial values from an array, a `.npy` file, or word vectors as text."""

import gzip
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from paddlish.errors import ConfigError
from paddlish.layers.core.attributes import ParamAttr


def pretrained_initializer(
    name: str, shape: tuple[int, int], attr: ParamAttr, folder: Path, place: str
) -> Callable[[NDArray[Any]], None]:
    """A function that writes `attr.initial_value` into a parameter.

    Files are read only when it is called, so a saved model loads without them.
    """
    source, dictionary = attr.initial_value, attr.dictionary
    is_file = isinstance(source, str | os.PathLike)
    is_text = is_file and Path(source).suffix != ".npy"
    if is_text != (dictionary is not None):
        problem = "needs a dictionary for the words of" if is_text else "takes no dictionary for"
        raise ConfigError(f"{problem} the initial_value of '{name}'")
    if not is_file:
        source = _as_matrix(source, shape, f"the initial_value of '{name}'")

    def resolve(file: Any) -> Path:
        path = Path(file)
        return folder / path if not path.exists() and (folder / path).exists() else path

    def fill(out: NDArray[Any]) -> None:
        try:
            if is_text:
                words = (
                    resolve(dictionary) if isinstance(dictionary, str | os.PathLike) else dictionary
                )
                _read_vectors(resolve(source), _rows_by_word(words, len(out)), out)
            elif is_file:
                with _reading(path := resolve(source)):
                    out[...] = _as_matrix(np.load(path, mmap_mode="r"), shape, str(path))
            else:
                out[...] = source
            if not np.isfinite([out.min(), out.max()]).all():
                raise ConfigError("its initial_value holds a number that is not a finite float32")
        except ConfigError as error:
            raise ConfigError(f"parameter '{name}': {error.message}", place) from None

    return fill


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; binary word2vec files are not read") from None
    except (OSError, ValueError, EOFError) as error:
        raise ConfigError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None


def _open(path: Path) -> IO[str]:
    return (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig")


def _as_matrix(values: Any, shape: tuple[int, int], what: str) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError:
        raise ConfigError(f"needs {what} to have rows of equal length") from None
    if array.dtype.kind not in "fiub":
        raise ConfigError(f"needs {what} to be numbers, got {array.dtype}")
    # Only a matrix can be transposed by mistake: other shapes just list the values in order.
    if array.size != shape[0] * shape[1] or (array.ndim == 2 and array.shape != shape):
        raise ConfigError(
            f"needs {what} to be {shape[0]} x {shape[1]}, got the shape {array.shape}"
        )
    return array.reshape(shape)


def _rows_by_word(words: Any, height: int) -> Mapping[str, int]:
    if isinstance(words, Path):
        with _reading(words), _open(words) as file:  # A tab may set a count apart from its word.
            words = [
                line.partition("\t")[0].strip(" \n") for line in file.read().rstrip().split("\n")
            ]
    try:
        rows = (
            words if isinstance(words, Mapping) else {word: row for row, word in enumerate(words)}
        )
    except TypeError:
        raise ConfigError("its dictionary must be a dict, a list of words or a file") from None
    for word, row in rows.items():
        if not isinstance(row, int | np.integer) or not 0 <= row < height:
            raise ConfigError(
                f"its dictionary gives {word!r} the row {row!r}, but it has {height} rows"
            )
    return rows


def _read_vectors(path: Path, rows: Mapping[str, int], out: NDArray[Any]) -> None:
    """Each line is a word and its numbers. word2vec has a line with the two sizes before them."""
    width, found = out.shape[1], set()
    is_first = True
    with _reading(path), _open(path) as file:
        for number, line in enumerate(file, 1):
            word, _, rest = line.replace("\t", " ").strip(" \n").partition(" ")
            if not word or not (is_first or word in rows):
                continue
            numbers = rest.split()
            if is_first and word.isdigit() and numbers == [str(width)] and width > 1:
                continue
            if len(numbers) > width and not is_first and not _is_number(numbers[0]):
                continue  # Some GloVe words have spaces in them.
            if len(numbers) != width or not all(map(_is_number, numbers)):
                raise ConfigError(
                    f"{path}:{number} is not a word and {width} numbers: {line.strip()[:40]!r}"
                )
            is_first = False
            if word in rows and word not in found:
                found.add(word)
                out[rows[word]] = np.array(numbers, np.float64)
    if not found:
        raise ConfigError(f"{path} has none of the dictionary's words")
    logging.getLogger("paddlish").info(
        "%s has %d of the dictionary's %d words", path, len(found), len(rows)
    )


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True

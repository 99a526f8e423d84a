"""Initial values from an array, a `.npy` file, or word vectors as text."""

import gzip
import logging
import os
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from paddlish.errors import ConfigError
from paddlish.layers.core.attributes import ParamAttr


@dataclass(frozen=True)
class LearntWords:
    """Stands for a dictionary: the vocabulary that a built-in provider learns for a slot."""

    slot: str
    names: Callable[[], list[str] | None]


def is_text_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix != ".npy"


def pretrained_initializer(
    name: str, shape: tuple[int, int], attr: ParamAttr, resolve: Callable[[Any], Path], place: str
) -> Callable[[NDArray[Any]], None]:
    """A function that writes `attr.initial_value` into a parameter.

    Files are read only when it is called, so a saved model loads without them.
    """
    source, dictionary = attr.initial_value, attr.dictionary
    is_file = isinstance(source, str | os.PathLike)
    is_text = is_text_file(source)
    if is_text != (dictionary is not None):
        problem = "needs a dictionary for the words of" if is_text else "takes no dictionary for"
        raise ConfigError(f"{problem} the initial_value of '{name}'")
    if not is_file:
        source = _as_matrix(source, shape, f"the initial_value of '{name}'")

    def fill(out: NDArray[Any]) -> None:
        try:
            if is_text:
                words = (
                    resolve(dictionary) if isinstance(dictionary, str | os.PathLike) else dictionary
                )
                is_learnt = isinstance(words, LearntWords)
                _read_vectors(resolve(source), _rows_by_word(words, len(out)), out, is_learnt)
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
    except (OSError, ValueError, EOFError) as error:
        raise ConfigError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from None


def _open(path: Path) -> IO[str]:
    """word2vec cuts long words in the middle of a character. Such a word matches no other."""
    opener = gzip.open if path.suffix == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape")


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
    if isinstance(words, LearntWords):
        slot, words = words.slot, words.names()
        if not words:
            raise ConfigError(f"it needs a dictionary, as no vocabulary was learnt for '{slot}'")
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


def _read_vectors(path: Path, rows: Mapping[str, int], out: NDArray[Any], any_case: bool) -> None:
    """With `any_case`, a word that the file lacks takes the first vector of another spelling."""
    key_of = _folded if any_case else str
    spellings: dict[str, list[str]] = {}
    for word in rows:
        spellings.setdefault(key_of(word), []).append(word)
    found, exact = set[str](), set[str]()
    for word, vector in _vectors(path, out.shape[1], lambda word: key_of(word) in spellings):
        for known in spellings[key_of(word)]:
            if known not in (exact if known == word else found):
                out[rows[known]] = vector
                found.add(known)
        exact.add(word)
    if not found:
        raise ConfigError(f"{path} has none of the dictionary's words")
    logging.getLogger("paddlish").info(
        "%s has %d of the dictionary's %d words", path, len(found), len(rows)
    )


def _folded(word: str) -> str:
    """As the tokenizer of a text slot has it."""
    return unicodedata.normalize("NFKC", word).replace("\u2019", "'").lower()


def _vectors(
    path: Path, width: int, is_wanted: Callable[[str], bool]
) -> Iterator[tuple[str, NDArray[np.float64]]]:
    """Each line is a word and its numbers. word2vec has a line with the two sizes before them."""
    is_first = True
    with _reading(path), _open(path) as file:
        for number, line in enumerate(file, 1):
            word, _, rest = line.replace("\t", " ").strip(" \n").partition(" ")
            if not word or not (is_first or is_wanted(word)):
                continue
            numbers = rest.split()
            if is_first and word.isdigit() and numbers == [str(width)] and width > 1:
                continue
            if len(numbers) > width and not is_first and not _is_number(numbers[0]):
                continue  # Some GloVe words have spaces in them.
            if len(numbers) != width or not all(map(_is_number, numbers)):
                if not "".join(numbers).isprintable():
                    raise ConfigError(
                        f"{path} is not UTF-8 text; binary word2vec files are not read"
                    )
                raise ConfigError(
                    f"{path}:{number} is not a word and {width} numbers: {line.strip()[:40]!r}"
                )
            is_first = False
            if is_wanted(word):
                yield word, np.array(numbers, np.float64)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True

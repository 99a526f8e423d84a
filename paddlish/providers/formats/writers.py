"""Writes rows back to a file, which reads as the same columns."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from paddlish.providers.columns import Key, Rows, to_list
from paddlish.providers.formats.conll_dialect import CONLLU_NAMES
from paddlish.providers.formats.table import Table
from paddlish.providers.formats.text import LABEL_PREFIX
from paddlish.providers.strings import Strings

_SUFFIXES = {
    "csv": ".csv",
    "libsvm": ".svm",
    "conll": ".conll",
    "parquet": ".parquet",
    "arrow": ".parquet",
    "text": ".tsv",
}


def suffix_of(like: Table | str) -> str:
    """That of the file that `table_writer` writes. JSON Lines holds what no other format does."""
    if _is_fasttext(like):
        return ".txt"
    return _SUFFIXES.get(like if isinstance(like, str) else like.format, ".jsonl")


def _is_fasttext(like: Table | str) -> bool:
    return bool(getattr(like, "is_fasttext", like == "fasttext"))


@contextmanager
def table_writer(
    path: str | Path, like: Table | str, columns: Sequence[Key]
) -> Iterator[Callable[[Rows], None]]:
    """Gives a function that appends rows. `like` is a table or a format, which may be "fasttext".

    Text and libsvm take two columns, of which the label is the first.
    """
    suffix = suffix_of(like)
    with open(path, "wb") as stream:
        if suffix == ".parquet":
            from paddlish.providers.formats.arrow import ArrowTable, parquet_writer

            if not isinstance(like, ArrowTable):
                raise TypeError("Parquet takes its types from the table that was read")
            with parquet_writer(stream, like, columns) as write:
                yield write
            return
        if suffix == ".csv" and not all(isinstance(key, int) for key in columns):
            stream.write(_csv([[key] for key in columns]).encode())
        if (
            suffix == ".conll"
            and isinstance(like, Table)
            and [*like.aliases] not in ([], CONLLU_NAMES)
        ):
            stream.write(f"# global.columns = {' '.join(like.aliases).upper()}\n".encode())
        spellers: dict[str, Callable[[list[Any]], str]] = {
            ".csv": _csv,
            ".jsonl": partial(_json_lines, list(map(str, columns))),
            ".tsv": _labelled_text,
            ".txt": partial(_labelled_text, is_fasttext=True),
            ".svm": _libsvm,
            ".conll": _conll,
        }

        def append(rows: Rows) -> None:
            if len(rows.lines):
                text = spellers[suffix]([rows.cells[key] for key in columns])
                stream.write(text.encode(errors="backslashreplace"))

        yield append


def _csv(columns: list[Any]) -> str:
    if len(columns) > 1 and (joined := _joined_natively(columns)):
        return joined
    cells = list(map(to_list, columns))
    # The reader skips spaces after a comma, so a cell that starts with one needs quotes.
    is_spaced = any(isinstance(x, str) and x[:1] == " " for column in cells for x in column)
    quoting: Any = csv.QUOTE_ALL if is_spaced else csv.QUOTE_MINIMAL
    writer = csv.writer(text := io.StringIO(), lineterminator="\n", quoting=quoting)
    writer.writerows(zip(*cells, strict=True))
    return text.getvalue()


def _joined_natively(columns: list[Any]) -> str | None:
    """The lines for ranges of one text, with no Python for each cell. None if any needs quotes."""
    first = columns[0]
    if not all(isinstance(each, Strings) and each.starts is first.starts for each in columns):
        return None
    indices = np.stack([each.indices for each in columns], axis=1).ravel()
    starts = first.starts[indices]
    sizes = first.stops[indices] - starts + 1
    ends = np.cumsum(sizes)
    data = first.text[np.repeat(starts - ends + sizes, sizes) + np.arange(ends[-1])]
    data[ends - 1] = 0
    cells = data.tobytes()
    if any(mark in cells for mark in (b",", b'"', b"\n")) or (data[ends - sizes] == ord(" ")).any():
        return None
    data[ends - 1] = ord(",")
    data[ends[len(columns) - 1 :: len(columns)] - 1] = ord("\n")
    return str(data.tobytes().decode())


def _json_lines(names: list[str], columns: list[Any]) -> str:
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    rows = zip(*map(to_list, columns), strict=True)
    return "".join(encode(dict(zip(names, row, strict=True))) + "\n" for row in rows)


def _one_line(value: Any) -> str:
    return "" if value is None else " ".join(str(value).split())


def _labelled_text(columns: list[Any], is_fasttext: bool = False) -> str:
    lines = []
    for label, text in zip(*map(to_list, columns), strict=True):
        if is_fasttext or isinstance(label, list):
            labels = label if isinstance(label, list) else [label]
            names = (LABEL_PREFIX + _one_line(each).replace(" ", "_") for each in labels)
            lines.append(" ".join([*names, _one_line(text)]) + "\n")
        else:
            lines.append(f"{_one_line(label)}\t{_one_line(text)}\n")
    return "".join(lines)


def _libsvm(columns: list[Any]) -> str:
    labels, (ids, offsets, weights) = to_list(columns[0]), columns[1]
    # NumPy gives the shortest text that reads back as the same 32-bit number.
    values, codes = np.unique(weights, return_inverse=True)
    spelt = [str(value).removesuffix(".0") for value in values]
    pairs = list(
        map(
            "{}:{}".format,
            np.asarray(ids, np.int64).tolist(),
            map(spelt.__getitem__, codes.tolist()),
        )
    )
    names = (",".join(label) if isinstance(label, list) else label for label in labels)
    spans = zip(names, offsets[:-1].tolist(), offsets[1:].tolist(), strict=True)
    return "".join(" ".join([name, *pairs[start:stop]]) + "\n" for name, start, stop in spans)


def _conll(columns: list[Any]) -> str:
    sentences = zip(*map(to_list, columns), strict=True)
    return "".join(
        "".join("\t".join(map(str, row)) + "\n" for row in zip(*sentence, strict=True)) + "\n"
        for sentence in sentences
    )

"""Converts a user's file to a built-in provider's format, and chooses a model for it."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from paddlish.errors import DataError
from paddlish.messages import show
from paddlish.project.init import configs
from paddlish.project.init.columns import ColumnProfile, choose_label, choose_roles, find_column
from paddlish.project.init.inputs import UserFile, sentences
from paddlish.providers.columns import Key
from paddlish.providers.formats.files import open_data_file
from paddlish.providers.formats.table import name_key
from paddlish.providers.formats.text import LABEL_PREFIX, split_fasttext
from paddlish.providers.values.missing import MISSING
from paddlish.providers.values.tags import chunk_arguments

Sample = tuple[Sequence[str] | None, str]
"""Its classes, or None if it is unlabelled, and its text in the project's file."""


@dataclass(frozen=True)
class Dataset:
    task: str
    suffix: str
    read: Callable[[UserFile], Iterator[Sample]]
    plan: Callable[[int, list[str]], configs.Plan]
    """Takes the number of training samples, and their classes."""
    header: str = ""
    columns: dict[str, list[Key]] = field(default_factory=dict)
    """By role."""


def infer_dataset(
    file: UserFile, task: str | None, label: str | None, columns: Mapping[str, str]
) -> Dataset:
    file_format = "conll" if task == "tagging" else file.format()
    if file_format in ("csv", "jsonl"):
        return _tabular(file, task, label, columns)
    if columns or (label and file_format != "conll"):
        raise DataError(
            f"{file.path} is in {file_format} format, so it has no columns to choose from"
        )
    if file_format == "conll" and task not in ("text", "tabular", "click"):
        return _tagging(file, label)
    if file_format == "fasttext" and task in (None, "text"):
        return _fasttext(file)
    if file_format == "libsvm" and task != "text":
        return _libsvm(file)
    raise DataError(f"{file.path} is in {file_format} format, which does not suit --task={task}")


def _fasttext(first: UserFile) -> Dataset:
    def read(file: UserFile) -> Iterator[Sample]:
        return (
            (split_fasttext(line)[0] or None, f"{line}\n")
            for _, line in file.lines()
            if line.strip()
        )

    multiple = any(line.count(LABEL_PREFIX) > 1 for _, line in first.lines())
    return Dataset("text", "txt", read, lambda n, x: configs.text_plan(n, len(x), multiple))


def _libsvm(first: UserFile) -> Dataset:
    def lines(file: UserFile) -> Iterator[tuple[str, str]]:
        return ((x.split()[0], x) for _, x in file.lines() if x.partition("#")[0].strip())

    label = ColumnProfile("label", 0)
    names = [name for name, _ in lines(first)]
    label.add(names, range(len(names)))
    is_regression = label.is_continuous

    def read(file: UserFile) -> Iterator[Sample]:
        return (([] if is_regression else [name], f"{line}\n") for name, line in lines(file))

    return Dataset("tabular", "svm", read, lambda _, x: configs.sparse_plan(len(x), is_regression))


def _tagging(first: UserFile, label: str | None) -> Dataset:
    with open_data_file(first.path, first.encoding) as file:
        _, fields = next(chain.from_iterable(sentences(file)), [(0, [])])[0]
    width = len(fields)
    word, tag = (2, 4) if width == 10 and fields[0] == "1" else (1, width)  # The first is CoNLL-U.
    if width < 2:
        raise DataError(f"{first.path}: expected a token and its tag on each line")
    if label:
        tag = (
            find_column([ColumnProfile(x + 1, x) for x in range(width)], label, "--label").position
            + 1
        )

    def read(user_file: UserFile) -> Iterator[Sample]:
        with open_data_file(user_file.path, user_file.encoding) as file:
            for sentence in chain.from_iterable(sentences(file)):
                for number, row in sentence:
                    if len(row) != width:
                        raise file.error(number, f"got {show(row)}; expected {width} columns")
                text = "".join("\t".join(row) + "\n" for _, row in sentence)
                yield [row[tag - 1] for _, row in sentence], text + "\n"

    def plan(_: int, tags: list[str]) -> configs.Plan:
        return configs.tagging_plan(word, tag, chunk_arguments(tags))

    return Dataset("tagging", "conll", read, plan, columns={"words": [word], "tags": [tag]})


def _tabular(
    first: UserFile, task: str | None, wanted: str | None, columns: Mapping[str, str]
) -> Dataset:
    keys, chunks = first.table()
    profiles = [ColumnProfile(key, position) for position, key in enumerate(keys)]
    for lines, rows in chunks:
        for profile, fields in zip(profiles, zip(*rows, strict=True), strict=False):
            profile.add(fields, lines)
    wanted = wanted or next((x for x in columns if columns[x] in ("label", "target")), None)
    label = find_column(profiles, wanted, "--label") if wanted else choose_label(profiles)
    others = [each for each in profiles if each is not label and len(each.counts) > 1]
    if not others or not label.counts:
        raise DataError(f"{first.path}: expected rows with a label and another column that varies")
    wordiest = max(others, key=lambda each: (each.mean_words, each.unique_ratio))
    is_only_feature = not task and not columns and len(others) == 1
    if task == "text" or (is_only_feature and wordiest.role(first.path) != "number"):
        defaults = {str(x.position + 1): "skip" for x in others} | {
            str(label.position + 1): "label"
        }
        if "text" not in columns.values():
            defaults[str(wordiest.position + 1)] = "text"
        columns = defaults | dict(columns)
    roles = choose_roles(profiles, label, columns, first.path)
    used = [each for each in others if roles[each] != "skip"]
    if not used:
        raise DataError(f"{first.path}: no column looks fit to learn from; name one with --column")
    is_text = [roles[each] for each in (*used, label)] == ["text", "label"]
    task = task or ("text" if is_text else "click" if label.is_click_label else "tabular")
    if task == "text" and not is_text:
        raise DataError("--task=text takes one text column and a label; try --task=tabular")
    if task == "click" and (len(label.counts) != 2 or roles[label] != "label"):
        problem = f"column {label.key!r} has {len(label.counts)} values"
        raise DataError(f"{first.path}: clicks are yes or no, but {problem}; see --label")

    is_json = first.format() == "jsonl"
    missing_labels = MISSING if roles[label] == "target" or label.decimal else {""}

    def read(file: UserFile) -> Iterator[Sample]:
        own_keys, own_chunks = file.table()
        if [name_key(str(key)) for key in own_keys] != [name_key(str(key)) for key in keys]:
            raise DataError(f"{file.path} has the columns {show(own_keys)}, not {show(keys)}")
        for row in (row for _, rows in own_chunks for row in rows):
            label_text = " ".join(row[label.position].split())
            if task == "text":
                line = f"{label_text}\t{' '.join(row[used[0].position].split())}\n"
            else:
                line = (
                    json.dumps(dict(zip(keys, row, strict=True))) + "\n"
                    if is_json
                    else _csv_line(row)
                )
            classes = [label_text] if roles[label] == "label" else []
            yield None if label_text.lower() in missing_labels else classes, line

    by_role = {role: [x.key for x in roles if roles[x] == role] for role in sorted(roles.values())}
    if task == "text":
        name = key if isinstance(key := used[0].key, str) else None
        return Dataset(
            task, "tsv", read, lambda n, x: configs.text_plan(n, len(x), False, name), "", by_role
        )
    provider = "jsonl" if is_json else "csv"
    plan = configs.tabular_plan(roles, provider, task == "click")
    header = "" if is_json or isinstance(keys[0], int) else _csv_line(keys)
    return Dataset(task, provider, read, lambda *_: plan, header, by_role)


def _csv_line(row: Sequence[object]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(row)
    return text.getvalue()

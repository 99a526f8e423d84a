"""A user's file as samples in a built-in provider's format, with the model that suits them."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from paddlish.data.faults import show
from paddlish.errors import DataError
from paddlish.project.init import configs
from paddlish.project.init.columns import Profile, choose_label, choose_roles, find_column
from paddlish.project.init.inputs import UserFile
from paddlish.providers.features.numeric import MISSING, Key
from paddlish.providers.features.vocabulary import chunk_types
from paddlish.providers.formats.conll import sentences
from paddlish.providers.formats.csv_dialect import name_key
from paddlish.providers.formats.files import opened
from paddlish.providers.formats.text import MARK, marked

Sample = tuple[Sequence[str] | None, str]
"""Its classes, or None if it lacks its answer, and its text in the project's file."""


@dataclass(frozen=True)
class Dataset:
    task: str
    suffix: str
    read: Callable[[UserFile], Iterator[Sample]]
    plan: Callable[[int, list[str]], configs.Plan]
    """Given the number of training samples, and their classes."""
    header: str = ""
    columns: dict[str, list[Key]] = field(default_factory=dict)
    """By what they were taken for."""


def understand(
    file: UserFile, task: str | None, label: str | None, columns: Mapping[str, str]
) -> Dataset:
    form = "conll" if task == "tagging" else file.format()
    if form in ("csv", "jsonl"):
        return _table(file, task, label, columns)
    if columns or (label and form != "conll"):
        raise DataError(f"{file.path} is in {form} format, so it has no columns to choose from")
    if form == "conll" and task not in ("text", "tabular", "click"):
        return _tagging(file, label)
    if form == "fasttext" and task in (None, "text"):
        return _fasttext(file)
    if form == "libsvm" and task != "text":
        return _libsvm(file)
    raise DataError(f"{file.path} is in {form} format, which does not suit --task={task}")


def _fasttext(first: UserFile) -> Dataset:
    def read(file: UserFile) -> Iterator[Sample]:
        return ((marked(line)[0] or None, f"{line}\n") for _, line in file.lines() if line.strip())

    multiple = any(line.count(MARK) > 1 for _, line in first.lines())
    return Dataset("text", "txt", read, lambda n, x: configs.text_plan(n, len(x), multiple))


def _libsvm(first: UserFile) -> Dataset:
    def lines(file: UserFile) -> Iterator[tuple[str, str]]:
        return ((x.split()[0], x) for _, x in file.lines() if x.partition("#")[0].strip())

    label = Profile("label", 0)
    names = [name for name, _ in lines(first)]
    label.add(names, range(len(names)))
    is_regression = label.is_continuous

    def read(file: UserFile) -> Iterator[Sample]:
        return (([] if is_regression else [name], f"{line}\n") for name, line in lines(file))

    return Dataset("tabular", "svm", read, lambda _, x: configs.sparse_plan(len(x), is_regression))


def _tagging(first: UserFile, label: str | None) -> Dataset:
    with opened(first.path, first.encoding) as opening:
        _, cells = next(chain.from_iterable(sentences(opening)), [(0, [])])[0]
    width = len(cells)
    word, tag = (2, 4) if width == 10 and cells[0] == "1" else (1, width)  # The first is CoNLL-U.
    if width < 2:
        raise DataError(f"{first.path}: expected a token and its tag on each line")
    if label:
        tag = find_column([Profile(x + 1, x) for x in range(width)], label, "--label").position + 1

    def read(user_file: UserFile) -> Iterator[Sample]:
        with opened(user_file.path, user_file.encoding) as file:
            for sentence in chain.from_iterable(sentences(file)):
                for number, row in sentence:
                    if len(row) != width:
                        raise file.error(number, f"got {show(row)}; expected {width} columns")
                text = "".join("\t".join(row) + "\n" for _, row in sentence)
                yield [row[tag - 1] for _, row in sentence], text + "\n"

    def plan(_: int, tags: list[str]) -> configs.Plan:
        return configs.tagging_plan(word, tag, len(chunk_types(tags)))

    return Dataset("tagging", "conll", read, plan, columns={"words": [word], "tags": [tag]})


def _table(
    first: UserFile, task: str | None, wanted: str | None, columns: Mapping[str, str]
) -> Dataset:
    keys, runs = first.table()
    profiles = [Profile(key, position) for position, key in enumerate(keys)]
    for lines, rows in runs:
        for profile, cells in zip(profiles, zip(*rows, strict=True), strict=False):
            profile.add(cells, lines)
    wanted = wanted or next((x for x in columns if columns[x] in ("label", "target")), None)
    label = find_column(profiles, wanted, "--label") if wanted else choose_label(profiles)
    others = [each for each in profiles if each is not label and len(each.counts) > 1]
    if not others or not label.counts:
        raise DataError(f"{first.path}: expected rows with a label and another column that varies")
    wordiest = max(others, key=lambda each: (each.words, each.variety))
    is_alone = not task and not columns and len(others) == 1
    if task == "text" or (is_alone and wordiest.role(first.path) != "number"):
        usual = {str(x.position + 1): "skip" for x in others} | {str(label.position + 1): "label"}
        if "text" not in columns.values():
            usual[str(wordiest.position + 1)] = "text"
        columns = usual | dict(columns)
    roles = choose_roles(profiles, label, columns, first.path)
    used = [each for each in others if roles[each] != "skip"]
    if not used:
        raise DataError(f"{first.path}: no column looks fit to learn from; name one with --column")
    is_text = [roles[each] for each in (*used, label)] == ["text", "label"]
    task = task or ("text" if is_text else "click" if label.means_clicks else "tabular")
    if task == "text" and not is_text:
        raise DataError("--task=text takes one text column and a label; try --task=tabular")
    if task == "click" and (len(label.counts) != 2 or roles[label] != "label"):
        problem = f"column {label.key!r} has {len(label.counts)} values"
        raise DataError(f"{first.path}: clicks are yes or no, but {problem}; see --label")

    is_json = first.format() == "jsonl"
    blanks = MISSING if roles[label] == "target" or label.decimal else {""}

    def read(file: UserFile) -> Iterator[Sample]:
        own_keys, own_runs = file.table()
        if [name_key(str(key)) for key in own_keys] != [name_key(str(key)) for key in keys]:
            raise DataError(f"{file.path} has the columns {show(own_keys)}, not {show(keys)}")
        for row in (row for _, rows in own_runs for row in rows):
            answer = " ".join(row[label.position].split())
            if task == "text":
                line = f"{answer}\t{' '.join(row[used[0].position].split())}\n"
            else:
                line = (
                    json.dumps(dict(zip(keys, row, strict=True))) + "\n" if is_json else _csv(row)
                )
            classes = [answer] if roles[label] == "label" else []
            yield None if answer.lower() in blanks else classes, line

    by_role = {role: [x.key for x in roles if roles[x] == role] for role in sorted(roles.values())}
    if task == "text":
        name = key if isinstance(key := used[0].key, str) else None
        return Dataset(
            task, "tsv", read, lambda n, x: configs.text_plan(n, len(x), False, name), "", by_role
        )
    provider = "jsonl" if is_json else "csv"
    plan = configs.table_plan(roles, provider, task == "click")
    header = "" if is_json or isinstance(keys[0], int) else _csv(keys)
    return Dataset(task, provider, read, lambda *_: plan, header, by_role)


def _csv(row: Sequence[object]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(row)
    return text.getvalue()

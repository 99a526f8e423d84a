"""Chooses the column to predict, and what kind of label it holds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from paddlish.messages import show
from paddlish.providers.columns import Key
from paddlish.providers.schema import names
from paddlish.providers.schema.column_types import (
    FEW_VALUES,
    ColumnError,
    check_column,
    infer_numbers,
    is_zero_padded,
    sampled_vectors,
)
from paddlish.providers.schema.profile import ColumnProfile
from paddlish.providers.schema.schema import Column
from paddlish.providers.values.lists import infer_list_format, split_list
from paddlish.providers.values.numbers import NumberFormat

Profiles = Mapping[Key, ColumnProfile]

_ALWAYS_CLASSES = 10
"""Up to this many integers are classes, unless the name says that they are a quantity."""


def find_named(keys: Iterable[Key], preferred: Sequence[str]) -> Key | None:
    by_name = {names.words_of(key): key for key in reversed(list(keys))}
    return next((by_name[name] for name in preferred if name in by_name), None)


def choose_label(profiles: Profiles, types: Mapping[Key, str]) -> Key:
    """By its name; or else the last column, unless that is clearly an input."""
    has_coordinates = find_named(profiles, ["z"]) and find_named(profiles, ["x"])
    preferred = [name for name in names.LABEL_NAMES if name != "y" or not has_coordinates]
    if (named := find_named(profiles, preferred)) is not None:
        return named
    used = [key for key in profiles if types[key] != "skip"] or list(profiles)
    if len(used) == 2 and {types[key] for key in used} <= {"category", "text"}:
        return min(used[::-1], key=lambda key: _likeness_to_text(profiles[key]))
    fit = [key for key in used if _could_be_label(profiles[key], types[key])]
    named_as_class = [key for key in fit[::-1] if names.is_class(key) and not names.is_id(key)]
    for key in (used[-1], *named_as_class, used[0]):
        if key in fit:
            return key
    return min(fit or used, key=lambda key: (profiles[key].distinct, profiles[key].mean_words))


def _likeness_to_text(profile: ColumnProfile) -> tuple[bool, int, float]:
    return profile.mean_words >= 3, profile.distinct, profile.mean_words


def _could_be_label(profile: ColumnProfile, column_type: str) -> bool:
    if column_type == "category":
        is_few = 1 < profile.distinct <= max(FEW_VALUES, profile.rows // 10)
        return is_few and (profile.mean_words < 3 or profile.distinct < _ALWAYS_CLASSES)
    return column_type in ("number", "categories")


def infer_label(profile: ColumnProfile, has_name: bool, is_text: bool) -> Column:
    """`has_name` is false where the format, and not the user, named the column."""
    key = profile.key
    if profile.nesting and not has_name and profile.max_length <= 1:
        return Column(key, "label")  # Its lists are there because some lines have no label.
    if profile.nesting:
        return _list_label(profile)
    if names.is_plural(key) and names.is_class(key) and _spells_lists(profile):
        return _list_label(profile)  # In `labels`, "1,2" is no fraction.
    try:
        format, strays = infer_numbers(profile, "target")
    except ColumnError:
        if profile.distinct > FEW_VALUES:
            raise
        format, strays = None, []
    if format and not is_zero_padded(profile):
        has_others = bool(strays or format.missing)
        if has_others and profile.distinct <= FEW_VALUES:
            return Column(key, "label")
        if strays:
            remedies = {"target": "to leave out such rows", "label": "for classes"}
            raise ColumnError(key, strays[0], f"got {show(strays[0])} among numbers", remedies)
        if _are_classes(profile, format, key if has_name else "", is_text):
            return Column(key, "label")
        return check_column(profile, Column(key, "target"))
    return _list_label(profile) if _spells_lists(profile) else Column(key, "label")


def _spells_lists(profile: ColumnProfile) -> bool:
    return infer_list_format(profile.counts) is not None


def _list_label(profile: ColumnProfile) -> Column:
    """Lists of fractions, or of counts, are a regression of several numbers."""
    column = check_column(profile, Column(profile.key, "labels"))
    vectors = sampled_vectors(profile, column.options.get("separator"))
    if column.is_multi_hot or vectors is None:
        return column
    has_repeats = (np.diff(np.sort(vectors)) == 0).any()
    return replace(column, type="target") if has_repeats or (vectors % 1).any() else column


def _are_classes(profile: ColumnProfile, format: NumberFormat, name: Key, is_text: bool) -> bool:
    values, counts = profile.histogram(format)
    if len(values) <= 2:
        return True
    if (values != np.floor(values)).any() or names.is_quantity(name):
        return False
    if len(values) > max(_ALWAYS_CLASSES / 2, counts.sum() / 2):
        return False
    is_dense = len(values) >= 0.8 * (values[-1] - values[0] + 1)
    if names.is_class(name):
        is_generic = names.words_of(name) == "label"
        return bool(not is_generic or is_dense or is_text or len(values) <= FEW_VALUES)
    if names.is_plural(name) and values[0] == 0:
        return False  # Counts, such as `claims`
    if len(values) <= _ALWAYS_CLASSES or (len(values) <= FEW_VALUES and counts.min() >= 5):
        return True
    return bool(is_dense and values[0] in (0, 1) and not _is_smooth(counts))


def _is_smooth(counts: np.ndarray) -> bool:
    """Neighbouring values of a quantity are about as common as each other. Those of ids are not."""
    roots = np.sqrt(counts)
    return bool(np.mean(np.diff(roots) ** 2) < roots.var())


def find_tagging(profiles: Profiles, words: Key | None, tags: Key | None) -> tuple[Key, Key] | None:
    """The columns of tokens and of their tags: two that have as many items in each row."""
    lengths = {key: x for key, profile in profiles.items() if (x := _item_counts(profile))}
    if not (tags := tags or find_named(lengths, names.TAG_NAMES)):
        taken = words or find_named(lengths, names.TOKEN_NAMES[:2])
        free = [key for key in reversed(lengths) if key != taken]
        tags = min(free[:2], key=lambda key: len(_items(profiles[key])), default=None)
    if tags not in lengths or tags is None:
        return None
    aligned = [key for key in lengths if key != tags and _agree(lengths[key], lengths[tags])]
    if not aligned or (words and words not in aligned):
        return None
    words = words or find_named(aligned, names.TOKEN_NAMES)
    words = words or max(aligned, key=lambda key: len(_items(profiles[key])))
    are_tags = _items(profiles[tags])
    if len(set(lengths[tags])) == 1 and not _are_tokens(profiles[words]):
        return None  # Two vectors of one size
    is_few = len(are_tags) <= sum(lengths[tags]) / 3 or find_named([tags], names.TAG_NAMES)
    return (words, tags) if is_few else None


def _item_counts(profile: ColumnProfile) -> list[int] | None:
    if profile.nesting == "sparse" or not (profile.nesting or _may_hold_lists(profile)):
        return None
    counts = [0 if isinstance(cell, dict) else len(split_list(cell)) for cell in profile.head]
    return counts if sum(counts) > 1.5 * len(counts) else None


def _may_hold_lists(profile: ColumnProfile) -> bool:
    return any(" " in text or text[:1] in ("[", "{") for text in islice(profile.counts, 5))


def _agree(first: list[int], second: list[int]) -> bool:
    return sum(x == y for x, y in zip(first, second, strict=True)) > 0.9 * len(first)


def _items(profile: ColumnProfile) -> set[str]:
    return {str(item) for cell in profile.head for item in split_list(cell)}


def _are_tokens(profile: ColumnProfile) -> bool:
    """Where every row has as many items, which is weak evidence."""
    is_lists = profile.nesting or _spells_lists(profile)
    has_letters = any(item.isalpha() for item in _items(profile))
    return bool(has_letters and (is_lists or find_named([profile.key], names.TOKEN_NAMES[:2])))

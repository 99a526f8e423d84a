"""Recognises CoNLL and CoNLL-U by their first lines, and tells them from raw sentences."""

import re

from paddlish.providers.formats.files import TextFile
from paddlish.providers.formats.table import Expected

_SUFFIXES = (".conll", ".conllu", ".conllup", ".conllx", ".iob", ".iob2", ".bio")
CONLLU_NAMES = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
_CONLLU_WORD = re.compile(r"(1|1-\d+|0\.1)(\t[^\t]*){9}")
_COLUMNS_COMMENT = re.compile(r"#\s*global\.columns\s*=(.*)")
_HEADER = re.compile(r"(word|token)s?([\t ]+\w+)*[\t ]+\w*(tag|label|ner|pos)s?", re.IGNORECASE)
_ENTITY_TAG = re.compile(r"O|[BIESLU]-\S+")
_BLANK_BETWEEN = re.compile(r"\S[ \t]*\n\s*\n[ \t]*\S")
_TWO_GROUPS = re.compile(r"(^\S.*\n){3}\s*\n(\S.*\n){3}", re.MULTILINE)
_UNSPACED_SENTENCE = re.compile(
    r"[\u3040-\u30ff\u4e00-\u9fff]{5}|[\u4e00-\u9fff][\u3002\uff01\uff0c\uff1f]"
    r"|[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{14}"
)
"""More than a word, in a script that has no spaces."""
LOWER_CASE = re.compile(r"[a-z]{2}")
"""Most words have it, and few tags."""


def fields_of(line: str) -> list[str]:
    """Tabs part them if there are any, and then a token may hold spaces, or be one."""
    if "\t" not in line.strip(" \t") and not line.startswith(" \t"):
        return [field for field in line.strip("\t").split(" ") if field]
    return [field.strip(" ") or field for field in line.strip("\t").rstrip(" \t").split("\t")]


def token_lines(text: TextFile) -> list[str]:
    """The first lines that are sure to hold a token."""
    lines = text.filled[has_header(text) :]
    return [line for line in lines if not line.lstrip().startswith(("#", "-DOCSTART-"))]


def has_header(text: TextFile) -> bool:
    """Whether the first line is like `word tag`, above tags that are no such words."""
    if len(text.head) < 2 or not _HEADER.fullmatch(text.head[0].strip()):
        return False
    return not LOWER_CASE.search("".join(text.head[1].split()[-1:]).partition("-")[0])


def column_names(text: TextFile) -> list[str]:
    """Those that the file declares, or those of CoNLL-U. Other files have none."""
    if declared := _COLUMNS_COMMENT.match("".join(text.filled[:1])):
        return declared[1].lower().split()
    if has_header(text):
        return text.head[0].lower().split()
    # A table of ten columns may number its rows too, but has no `_` for what is missing.
    first = "".join(token_lines(text)[:1])
    is_conllu = _CONLLU_WORD.fullmatch(first) and (
        "\t_" in first or text.file.has_suffix(*_SUFFIXES)
    )
    return CONLLU_NAMES if is_conllu else []


def is_conll(text: TextFile) -> bool:
    """Whether it has groups of lines that each hold a token and its tags."""
    if text.file.has_suffix(*_SUFFIXES) or (column_names(text) and not has_header(text)):
        return True
    rows = list(map(fields_of, token_lines(text)))
    if text.file.has_suffix(".csv") or len(set(map(len, rows))) != 1 or len(rows[0]) < 2:
        return False
    if 10 * sum(" " in "".join(row) for row in rows) > len(rows):
        return False
    columns = list(zip(*rows, strict=True))
    if any(len(x) > 2 and not x[0].isdigit() and "".join(x[1:]).isdigit() for x in columns):
        return False  # It is a table, with a name above its numbers.
    tags = {row[-1] for row in rows}
    if len(tags) > 1 and all(map(_ENTITY_TAG.fullmatch, tags)):
        return True
    breaks = len(_BLANK_BETWEEN.findall("\n".join(text.head)))
    has_fractions = 2 * sum(bool(re.search(r"\d\.\d", " ".join(row))) for row in rows) > len(rows)
    return 2 <= breaks < len(rows) / 2 and not has_fractions and not _are_sentences(rows)


def has_tokens(text: TextFile, expected: Expected) -> bool:
    """Whether a tagger's input has a token on each line, and not a sentence."""
    # A pipe has not shown which while it holds only comments, or the first words of a column.
    while all(map(_is_one_word, token_lines(text))) and all(map(str.strip, text.head[1:])):
        if not text.extend_head():
            break
    rows = list(map(fields_of, lines := token_lines(text)))
    if not rows:
        return False
    if 5 * sum(map(_is_one_word, lines)) >= 4 * len(rows):
        return True
    known = {tag for tag in expected.labels if any(map(str.isalnum, tag))}  # "." ends sentences.
    is_tagged = (len(row) > 1 and row[-1] in known for row in rows)
    if 2 * max(sum(is_tagged), sum("\t" in line.strip() for line in lines)) > len(rows):
        return True
    if len(set(map(len, rows))) > 1 or _are_sentences(rows):
        return False
    if not 1 < len(rows[0]) <= len(expected.columns):
        return False
    tags = {field for row in rows for field in row[1:]}
    are_tags = all(map(str.isascii, tags)) and not any(map(LOWER_CASE.search, tags))
    has_words = len(rows) > 1 and any(not row[0].isupper() for row in rows)
    return (are_tags and has_words) or bool(_TWO_GROUPS.search("\n".join(text.head) + "\n"))


def _are_sentences(rows: list[list[str]]) -> bool:
    return 2 * sum(row[-1][-1] in ".!?" for row in rows) > len(rows)


def _is_one_word(line: str) -> bool:
    return len(fields_of(line)) == 1 and not _UNSPACED_SENTENCE.search(line)

"""What a column's name suggests. A name only settles what the values leave open."""

import re
from functools import lru_cache

from paddlish.providers.columns import Key

CLICK_NAMES = ("click", "clicked", "is click")
LABEL_NAMES = ("label", "labels", "target", "class", *CLICK_NAMES, "y", "sentiment", "y train")
"""In order of preference, as are the two below."""
TAG_NAMES = ("ner tags", "tags", "labels", "ner", "label", "tag", "upos", "pos tags")
TOKEN_NAMES = ("tokens", "words", "form", "token", "word", "sentence", "text")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_ROW_INDEX = re.compile(r"unnamed 0( \d+)*|row ?(names?|num(ber)?|no|nr)|index level \d+|level 0|")
_ID = re.compile(
    r"(.* )?(id|uuid|guid|uid|pk)( \d+)?|id .*|idx|(user|customer|cust|client|item|product|movie|"
    r"order|session|device|patient|person|subject|student|school|store|account|row|tweet|post|"
    r"site|pat|hh|firm|shop|job|team|player|game|city|state|county|case|doc|group)id( \d+)?"
)
_CODE = re.compile(r"(.* )?(code|zip|zipcode|postcode|postal|fips|sku|isbn|phone|ssn)")
_SERIAL = re.compile(
    r"(.* )?(no|nr|num|number|key|serial)|"
    r"index|row|obs|case|record|subject|patient|sample|seq(no)?"
)
_QUANTITY = re.compile(
    r"(n|num|number) .+|(.* )?(age|amount|area|balance|charges?|cnt|cost|counts?|days|demand|"
    r"distance|duration|fare|fee|height|hours|income|length|mass|minutes|pct|percent|population|"
    r"price|profit|qty|quantity|rate|rent|revenue|salary|sales|score|seconds|size|speed|spend|temp|"
    r"temperature|total|units|views|visits|volume|votes|wage|weight|width|years|"
    r"weeks|months|rank|freq|frequency)( .*)?"
)
_PERIOD = re.compile(r"(.* )?(year|yr|quarter|month|week|day|hour|minute|time|period)( .*)?")
_CLASS = re.compile(
    r"(.* )?(category|class|classes|cluster|digit|genre|group|intent|kind|labels?|species|status|"
    r"tags?|topics?|type|genres|categories|intents)"
)


@lru_cache(maxsize=64)
def words_of(key: Key) -> str:
    """`PassengerId`, `passenger_id` and `Passenger ID` all give "passenger id"."""
    return " ".join(_WORD.findall(str(key))).lower()


def is_row_index(key: Key) -> bool:
    """As pandas and R name the index that they save with a table."""
    return bool(_ROW_INDEX.fullmatch(words_of(key)))


def is_unnamed(key: Key) -> bool:
    return bool(re.fullmatch(r"unnamed \d+", words_of(key)))


def is_id(key: Key) -> bool:
    return bool(_ID.fullmatch(words_of(key)))


def is_code(key: Key) -> bool:
    return bool(_CODE.fullmatch(words_of(key)))


def is_serial(key: Key) -> bool:
    """A name for an id, but for other things too: `order_no`, `index`."""
    return bool(_SERIAL.fullmatch(words_of(key)))


def is_quantity(key: Key) -> bool:
    return bool(_QUANTITY.fullmatch(words_of(key))) and not is_class(key)


def is_plural(key: Key) -> bool:
    return bool(re.search(r"[^isu]s$", words_of(key)))


def is_variable(key: Key) -> bool:
    """As in a formula. A capital X is what R calls an unnamed column of row numbers."""
    return bool(re.fullmatch(r"[txyz]|[A-Za-z]\d+|(feature|feat|var|value)_?\d*", str(key)))


def is_period(key: Key) -> bool:
    return bool(_PERIOD.fullmatch(words_of(key)))


def is_class(key: Key) -> bool:
    return bool(_CLASS.fullmatch(words_of(key))) or is_id(key) or is_code(key)

"""Inspects users' code: its signatures, and its exceptions in terms of its own lines."""

import inspect
import re
import sys
import traceback
from functools import partial
from pathlib import Path
from typing import NamedTuple

from paddlish.spelling import nearest

if sys.version_info >= (3, 14):
    from annotationlib import Format

    # Annotations are evaluated on demand, and may name what only a type checker imports.
    signature = partial(inspect.signature, annotation_format=Format.FORWARDREF)
    get_annotations = partial(inspect.get_annotations, format=Format.FORWARDREF)
else:
    signature, get_annotations = inspect.signature, inspect.get_annotations

_MAX_FRAMES = 10
_HIDDEN_PACKAGES = sys.stdlib_module_names | {"paddlish"}

_NOT_A_LIST = r"'(map|filter|zip|range|dict_\w+)'"
_PARENTHESES = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"  # Nested up to three deep.
_ITERATOR = rf"(?<![\w.])((?:map|filter|zip|range){_PARENTHESES}|[\w.]+\.(?:keys|values|items)\(\))"
_EXPRESSION = rf"(?:[^(),]|{_PARENTHESES})+"
_WANTS_BYTES = "a bytes-like object is required|UnicodeDecodeError"


def is_user_defined(definition: object) -> bool:
    """Whether a function or a class comes from outside paddlish."""
    return not str(definition.__module__).startswith("paddlish.")


class _Python2Idiom(NamedTuple):
    """A Python 2 idiom: the error that it causes, and how to rewrite the line."""

    error_pattern: str
    old: str
    new: str


def _renamed(old: str, new: str) -> _Python2Idiom:
    return _Python2Idiom(rf"(name|named) '{old}'", rf"\b{old}\b", new)


def _moved(old: str, new: str) -> _Python2Idiom:
    return _Python2Idiom(rf"attribute '{old.partition('.')[2]}'", rf"\b{re.escape(old)}\b", new)


_PYTHON2_IDIOMS = (
    _Python2Idiom("SyntaxError|>>", r"\bprint\s*>>\s*([\w.]+)\s*,\s*(.*)", r"print(\2, file=\1)"),
    _Python2Idiom("SyntaxError", r"\bprint\s+([^(\s].*),$", r'print(\1, end=" ")'),
    _Python2Idiom("SyntaxError", r"\bprint\s*([\"'].*|(?<=\s)[^(\s].*)", r"print(\1)"),
    _Python2Idiom("SyntaxError", r"^exec\s+([^(\s].*)", r"exec(\1)"),
    _Python2Idiom(
        "SyntaxError|name '[a-z]|catching classes",  # Python 3.14 reads it as two classes.
        r"^except\s+([\w.]+|\(.*\))\s*,\s*(\w+)\s*:",
        r"except \1 as \2:",
    ),
    _Python2Idiom("SyntaxError", r"\braise\s+([\w.]+)\s*,\s*(.*)", r"raise \1(\2)"),
    _Python2Idiom("SyntaxError", r"<>", "!="),
    _Python2Idiom("SyntaxError", r"`([^`]+)`", r"repr(\1)"),
    _Python2Idiom("SyntaxError", r"\b(0[xX][\da-fA-F]+|\d+)[lL]\b", r"\1"),
    _Python2Idiom("SyntaxError", r"\bur([\"'])", r"r\1"),
    _Python2Idiom(
        "SyntaxError",
        rf"\blambda\s*\(([\w, ]+)\)\s*:({_EXPRESSION})",
        r"lambda item: (lambda \1:\2)(*item)",
    ),
    _Python2Idiom("leading zeros", r"(?<![\w.])0([0-7]+)\b", r"0o\1"),
    _Python2Idiom(r"attribute '(iter|view)", r"\.(?:iter|view)(items|keys|values)\b", r".\1"),
    _Python2Idiom(
        "attribute 'has_key'", rf"([\w.]+)\.has_key\(((?:[^()]|{_PARENTHESES})*)\)", r"\2 in \1"
    ),
    _Python2Idiom("attribute 'next'", r"([\w.]+)\.next\(\)", r"next(\1)"),
    _Python2Idiom("attribute 'xreadlines'", r"\.xreadlines\(\)", ""),
    _Python2Idiom("'str' object has no attribute 'decode'", r"\.decode\([^()]*\)", ""),
    _Python2Idiom(_WANTS_BYTES, rf"(ickle\.load\(open\({_EXPRESSION})(, *.r.)?\)", r'\1, "rb")'),
    _Python2Idiom("'ascii' codec", rf"(ickle\.loads?\({_EXPRESSION})\)", r'\1, encoding="latin1")'),
    _Python2Idiom(
        "bytes-like object is",
        r"\b(\w+)((?:\.\w*strip\(\))?\.(?:split|\w*strip|replace)\([\"'])",
        r"\1.decode()\2",
    ),
    _Python2Idiom(
        "'cmp'", rf"\bcmp=((?:lambda[^:]*:)?{_EXPRESSION})", r"key=functools.cmp_to_key(\1)"
    ),
    _Python2Idiom(
        "'reload'|'setdefaultencoding'", r"reload\(sys\)|sys\.setdefaultencoding\(.*?\)", "pass"
    ),
    _Python2Idiom("decoding str is not", r"\bstr\(([\w.]+),[^()]*\)", r"\1"),
    _Python2Idiom("name 'unicode'", r"\bunicode\(([\w.]+),[^()]*\)", r"\1"),
    _Python2Idiom("name 'execfile'", r"\bexecfile\(([^()]*)\)", r"exec(open(\1).read())"),
    _Python2Idiom("name 'cmp'", r"\bcmp\(([^(),]+),\s*([^(),]+)\)", r"((\1 > \2) - (\1 < \2))"),
    _Python2Idiom("named 'c?StringIO'", r"^import c?StringIO$", "import io"),
    _Python2Idiom("named 'cPickle'", r"^import cPickle$", "import pickle as cPickle"),
    _Python2Idiom("name 'i(zip|map|filter)'", r"^from itertools import i(\w+)$", r"i\1 = \1"),
    _Python2Idiom(_NOT_A_LIST, _ITERATOR, r"list(\1)"),
    _Python2Idiom("'float' object cannot be interpreted|not float", r"(?<!/)/(?!/)", "//"),
    _renamed("xrange", "range"),
    _renamed("unicode", "str"),
    _renamed("basestring", "str"),
    _renamed("unichr", "chr"),
    _renamed("long", "int"),
    _renamed("raw_input", "input"),
    _renamed("file", "open"),
    _renamed("reduce", "functools.reduce"),
    _renamed("cPickle", "pickle"),
    _renamed("cStringIO", "io"),
    _renamed("StringIO", "io"),
    _renamed("Queue", "queue"),
    _renamed("ConfigParser", "configparser"),
    _renamed("urllib2", "urllib.request"),
    _moved("sys.maxint", "sys.maxsize"),
    _moved("string.maketrans", "str.maketrans"),
    _moved("string.letters", "string.ascii_letters"),
    _moved("itertools.izip", "zip"),
    _moved("itertools.imap", "map"),
    _moved("itertools.ifilter", "filter"),
)


def user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The frames of `error` outside paddlish and the standard library, outermost first."""
    walk = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _HIDDEN_PACKAGES
    ]
    frames = list(traceback.StackSummary.extract(iter(walk)))
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        frames.append(traceback.FrameSummary(error.filename, error.lineno, "", line=error.text))
    return frames


def format_location(frame: traceback.FrameSummary) -> str:
    """As in `trainer_config.py:14`, relative to the working directory where it can be."""
    path = Path(frame.filename)
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return f"{path}:{frame.lineno}"


def python3_form(line: str, error_text: str) -> str | None:
    """`line` rewritten for Python 3, if a Python 2 idiom in it explains `error_text`."""
    for idiom in _PYTHON2_IDIOMS:
        if re.search(idiom.error_pattern, error_text) and re.search(idiom.old, line):
            return re.sub(idiom.old, idiom.new, line)
    return None


def describe_exception(error: BaseException) -> str:
    """The error on one line, then the user's frames, then any Python 3 form of the last."""
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    headline = type(error).__name__ + (f": {message}" if message else "")
    frames = user_frames(error)[-_MAX_FRAMES:]
    lines = [headline]
    for frame in frames:
        is_function = frame.name not in ("", "<module>")
        lines.append(
            f"  at {format_location(frame)}" + (f", in {frame.name}" if is_function else "")
        )
        if frame.line:
            lines.append(f"    {frame.line}")
    if frames and (rewritten := python3_form(frames[-1].line or "", headline)):
        lines += ["This looks like Python 2. In Python 3, write:", f"    {rewritten}"]
    elif isinstance(error, NameError) and (guess := _close_name(error)):
        lines.append(f"Did you mean {guess}?")
    return "\n".join(lines)


def _close_name(error: NameError) -> str | None:
    frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    known = [*frame.f_globals, *frame.f_locals]
    return nearest(error.name or "", known)

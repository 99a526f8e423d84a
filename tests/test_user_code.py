import pytest

from paddlish.user_code import describe_exception


def describe(tmp_path, source):
    path = tmp_path / "mine.py"
    path.write_text(source + "\n")
    try:
        exec(compile(path.read_text(), str(path), "exec"), {"__name__": "mine"})
    except Exception as error:
        return describe_exception(error)
    pytest.fail("the source raised nothing")


@pytest.mark.parametrize(
    ("before", "old", "new"),
    [
        ("", 'print "a", 1', 'print("a", 1)'),
        ("", "print 1,", 'print(1, end=" ")'),
        ("import sys", 'print >> sys.stderr, "a"', 'print("a", file=sys.stderr)'),
        ("try: {}[0]", "except KeyError, e: pass", "except KeyError as e: pass"),
        ("", 'raise ValueError, "bad"', 'raise ValueError("bad")'),
        ("", "x = 10L", "x = 10"),
        ("", "x = 0755", "x = 0o755"),
        ("", "x = 1 <> 2", "x = 1 != 2"),
        ("d = {}", "for k, v in d.iteritems(): pass", "for k, v in d.items(): pass"),
        ("d = {}", "x = d.has_key(str(1))", "x = str(1) in d"),
        ("d = {1: 2}", "x = d.keys()[0]", "x = list(d.keys())[0]"),
        ("", "x = unicode(1)", "x = str(1)"),
        ("s = 'a'", "x = s.decode('utf-8').split()", "x = s.split()"),
        ("", "from cStringIO import StringIO", "from io import StringIO"),
        ("", "import cPickle as pickle", "import pickle as pickle"),
        ("", "n = len(map(int, '1 2'.split()))", "n = len(list(map(int, '1 2'.split())))"),
        ("import sys", "x = sys.maxint", "x = sys.maxsize"),
        ("", "x = range(4 / 2)", "x = range(4 // 2)"),
        ("it = iter([1])", "x = it.next()", "x = next(it)"),
        ("s = b'a b'", "x = s.strip().split(' ')", "x = s.decode().strip().split(' ')"),
        (
            "import os, pickle; f = os.__file__",
            "pickle.load(open(f))",
            'pickle.load(open(f, "rb"))',
        ),
        (
            "import pickle; s = b'U\\x01\\xe9.'",
            "pickle.loads(s)",
            'pickle.loads(s, encoding="latin1")',
        ),
        (
            "",
            "sorted([], cmp=lambda a, b: 1)",
            "sorted([], key=functools.cmp_to_key(lambda a, b: 1))",
        ),
        ("", "max([], key=lambda (k, v): v)", "max([], key=lambda item: (lambda k, v: v)(*item))"),
        ("import sys", "reload(sys)", "pass"),
    ],
)
def test_python2_idiom_is_shown_with_its_python3_form(tmp_path, before, old, new):
    text = describe(tmp_path, f"{before}\n{old}")
    assert "mine.py:2" in text
    assert f"    {old}\n" in text
    assert text.endswith(f"In Python 3, write:\n    {new}")


def test_other_errors_get_no_python2_hint(tmp_path):
    assert "Python 2" not in describe(tmp_path, "long = {}\nlong['unicode']")


def test_a_misspelt_name_gets_a_suggestion(tmp_path):
    assert describe(tmp_path, "fc_layer = 1\nfc_layr").endswith("Did you mean fc_layer?")


def test_frames_of_paddlish_and_the_standard_library_are_hidden(tmp_path):
    source = "import json\ndef read():\n    json.loads('?')\nread()"
    text = describe(tmp_path, source)
    assert text.startswith("JSONDecodeError: Expecting value")
    assert "mine.py:3, in read" in text
    assert "decoder.py" not in text

    text = describe(
        tmp_path, "from paddlish.user_code import format_location\nformat_location(None)"
    )
    assert "mine.py:2" in text
    assert "in format_location" not in text

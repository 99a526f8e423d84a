import pickle
import sys

import pytest

from paddlish.data.loader.data_loader import DataLoader
from paddlish.errors import DataError
from paddlish.graph.settings import DataSource
from paddlish.trainer import PyDataProvider2
from paddlish.trainer.PyDataProvider2 import *
from tests.data.unpacking import batches_of, samples_of

X, Y = dense_vector(2), integer_value(3)


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """The working directory and the config's folder."""
    working, beside = tmp_path / "work", tmp_path / "conf"
    working.mkdir()
    beside.mkdir()
    monkeypatch.chdir(working)
    monkeypatch.syspath_prepend(beside)
    yield working, beside
    sys.modules.pop("a_reader", None)


@pytest.fixture
def start(folders):
    def make(files=("a",), obj=None, module=None, args=None, is_train=True, **options):
        obj = obj or provider(**options)(lambda *_: [([n, n], 0) for n in range(9)])
        spec = DataSource(files, module, obj, args or {}, "config.py:3")
        return DataLoader(spec, ["x", "y"], is_train=is_train, folders=folders)

    return make


@pytest.fixture
def entries(start):
    def read(files):
        found = []
        start(files, input_types=[X, Y], init_hook=lambda _, file_list: found.extend(file_list))
        return found

    return read


def setter(**values):
    return lambda settings, **_: vars(settings).update(values)


def test_the_twelve_types_and_their_other_names():
    stems = "dense_vector", "sparse_binary_vector", "sparse_vector", "integer_value"
    aliases = dense_slot, sparse_non_value_slot, sparse_value_slot, index_slot
    for data_type, stem in enumerate(stems):
        for seq_type, ending in enumerate(["", "_sequence", "_sub_sequence"]):
            input_type = getattr(PyDataProvider2, stem + ending)(8 / 2)
            assert (
                input_type == aliases[data_type](4, seq_type) == InputType(4, seq_type, data_type)
            )
            assert type(input_type.dim) is int
    assert integer_sequence(value_range=4) == integer_value_sequence(dim=4)
    assert sparse_float_vector(4) == sparse_vector(4)
    assert (xrange(3), cPickle.dumps) == (range(3), pickle.dumps)


@pytest.mark.parametrize("dim", [0, -1, 2.5, "3", None, float("inf")])
def test_a_bad_dim(dim):
    with pytest.raises(DataError, match="positive whole number"):
        dense_vector(dim)


@pytest.mark.parametrize(
    "options",
    [
        {"input_types": (X, Y)},
        {"input_types": {"y": Y, "unused": X, "x": X}},
        {"input_types": [InputType(2, 0, 0), Y]},
        {"slots": [X, Y]},
        {"init_hook": setter(input_type=[X, Y])},
        {"init_hook": setter(slots=[X, Y])},
        {"init_hook": setter(input_types=[X, Y]), "input_types": [Y, Y]},
        {"init_hook": setter(slots=[Y, Y]), "input_types": [X, Y]},
    ],
)
def test_where_types_come_from(start, options):
    assert list(start(**options).types.items()) == [("x", X), ("y", Y)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "no input types"),
        ({"input_types": [X]}, r"length of 1, but the model's data layers are \['x', 'y'\]"),
        ({"input_types": {"x": X, "Y": Y}}, "data layer 'y'; is 'Y' a misspelling"),
        ({"input_types": [X, integer_value]}, "the type of 'y' is <function"),
        ({"input_types": "dense"}, "a list or a dict"),
        ({"pool_size": "big"}, "pool_size must be a whole number"),
        ({"cache": "yes"}, "cache must be"),
        ({"calc_batch_size": 3}, "calc_batch_size must be a function"),
        ({"init_hook": lambda settings: 1 / 0}, "init_hook .* failed:\nZeroDivisionError"),
        ({"init_hook": lambda settings: 0, "args": {"size": 1}}, "unexpected keyword .*'size'"),
        ({"obj": setter}, "config.py:3: 'setter' is not a provider"),
    ],
)
def test_bad_declarations(start, options, words):
    with pytest.raises(DataError, match=words):
        start(**options)


def test_the_decorator_needs_parentheses():
    with pytest.raises(DataError, match="needs parentheses"):
        provider(setter)


def test_arguments_with_no_effect_are_reported(start, caplog):
    start(input_types=[X, Y], shuffle=False, args={"size": 1})
    assert "did you mean 'should_shuffle'" in caplog.text
    assert "no init_hook" in caplog.text


def test_the_hook_gets_its_own_copy_of_the_arguments(start):
    seen, args = [], {"words": ["a"]}

    def hook(settings, words, **kwargs):
        words.append("b")
        seen.append((settings.logger.name, settings.should_shuffle, words, kwargs))

    start(input_types=[X, Y], init_hook=hook, args=args, is_train=False)
    given = {"file_list": ["a"], "is_train": False, "input_order": ["x", "y"]}
    assert seen == [("paddlish.provider", False, ["a", "b"], given)]
    assert args == {"words": ["a"]}


def test_the_hook_can_change_the_options(start):
    hook = setter(should_shuffle="Off", calc_batch_size=lambda _: 2, can_over_batch_size=False)
    batches = batches_of(start(input_types=[X, Y], init_hook=hook).read({}, 3, 1, 0))
    assert batches == [[[[n, n], 0]] for n in range(9)]


@pytest.mark.parametrize("is_train", [True, False])
@pytest.mark.parametrize(
    ("choice", "meaning"), [(None, None), (1, True), ("ON", True), ("f", False), ("maybe", None)]
)
def test_spellings_of_should_shuffle(start, caplog, is_train, choice, meaning):
    data = start(input_types=[X, Y], should_shuffle=choice, is_train=is_train)
    samples = samples_of(data.read({}, 3, 1, 0))
    assert (samples != sorted(samples)) == (is_train if meaning is None else meaning)
    assert len(caplog.records) == (choice == "maybe")


def test_one_provider_can_call_another():
    inner = provider([Y])(lambda settings, entry: [entry])
    assert inner(None, "a") == ["a"]


def test_a_provider_is_found_by_module_and_name(start, folders):
    (folders[1] / "a_reader.py").write_text(
        "from paddlish.trainer.PyDataProvider2 import *\n"
        "@provider([dense_vector(2), integer_value(3)])\n"
        "def process(settings, entry):\n"
        "    yield [1, 2], 0\n"
    )
    assert samples_of(start(module="a_reader", obj="process").read({}, 3, 1, 0)) == [[[1, 2], 0]]
    with pytest.raises(DataError, match="no provider 'proces'; did you mean 'process'"):
        start(module="a_reader", obj="proces")
    with pytest.raises(DataError, match=r"config.py:3: there is no module .*import: 'a_reader'"):
        start(module="a_reader.py", obj="process")


def test_a_failing_import_inside_the_module_is_not_a_missing_module(start, folders):
    (folders[1] / "a_reader.py").write_text("import a_missing_library\n")
    with pytest.raises(DataError, match=r"(?s)importing .* failed.*a_reader.py:1"):
        start(module="a_reader", obj="process")


@pytest.mark.parametrize(
    "content", [b"a b\nc", b"\xef\xbb\xbfa b\r\nc\r\n", b"\n a b \t\n\n  \nc\n\n", b"a b\rc\r"]
)
def test_lists_as_people_save_them(entries, folders, content):
    (folders[0] / "train.list").write_bytes(content)
    assert entries("train.list") == ["a b", "c"]


def test_lists_and_entries_are_sought_in_the_working_directory_then_beside_the_config(
    entries, folders
):
    working, beside = folders
    for path in (working / "both", beside / "both", beside / "there"):
        path.touch()
    (beside / "train.list").write_text("both\nthere\nno file")
    expected = ["both", str(beside / "there"), "no file"]
    assert entries("train.list") == entries(("both", "there", "no file")) == expected
    (working / "train.list").write_text("there")
    assert entries("train.list") == ["there"]


def test_lists_that_cannot_be_read(entries, folders):
    (folders[0] / "wide.list").write_text("a", encoding="utf-16")
    problems = {"nowhere": "no file list .*work or .*conf", "wide.list": "UTF-8", ".": "directory"}
    for name, words in problems.items():
        with pytest.raises(DataError, match=f"^config.py:3: .*{words}"):
            entries(name)

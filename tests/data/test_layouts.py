"""The collation kernel is used only where objects are laid out as it expects."""

import sys

import pytest

import paddlish
from paddlish.data.collate import native
from paddlish.data.collate.layouts import has_known_layouts
from paddlish.kernels.io import collate as kernels
from paddlish.trainer.PyDataProvider2 import dense_vector, integer_value_sequence
from tests.data.unpacking import batches_of

check = has_known_layouts.__wrapped__
OFFSETS = [x for x in vars(kernels) if x.startswith(("OB_", "LIST_", "ARRAY_", "DTYPE_"))]
UNMAPPED = -(1 << 62)


def test_this_interpreter_has_the_known_layouts_unless_it_is_free_threaded():
    assert check() == ("t" not in sys.abiflags)


def test_a_free_threaded_build_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "abiflags", "t")
    assert not check()


@pytest.mark.parametrize("name", OFFSETS)
def test_a_field_that_has_moved_is_noticed_without_a_crash(monkeypatch, name):
    offset = getattr(kernels, name)
    for shift in (-16, -8, -4, 4, 8, 16, UNMAPPED):
        monkeypatch.setattr(kernels, name, offset + shift)
        assert not check(), shift


@pytest.mark.parametrize("name", ["header_size", "tuple_header_size"])
def test_a_header_of_another_size_is_noticed(monkeypatch, name):
    layout = kernels.CPythonLayout.current()
    other = layout._replace(**{name: getattr(layout, name) + 8})
    monkeypatch.setattr(kernels.CPythonLayout, "current", lambda: other)
    assert not check()


def use_python_collator(monkeypatch):
    monkeypatch.setattr(native, "has_known_layouts", lambda: False)
    monkeypatch.delattr(kernels, "collate_samples")


@pytest.mark.parametrize("options", [{}, {"pool_size": 500}], ids=str)
def test_batches_are_the_same_without_the_kernel(make_loader, monkeypatch, options):
    def batches():
        samples = [([n] * 40, [n % 7] * (n % 3)) for n in range(3000)]
        types = {"x": dense_vector(40), "ids": integer_value_sequence(7)}
        return batches_of(make_loader(samples, types, **options).read({}, 64, 1, 0))

    expected = batches()
    use_python_collator(monkeypatch)
    assert batches() == expected


def test_predictions_are_the_same_without_the_kernel(project, monkeypatch):
    def predictions():
        return paddlish.load(project.folder / "out/latest").predict([[[1, 0, 2]], [[0, 3, 1]]])

    project.run()
    expected = predictions()
    use_python_collator(monkeypatch)
    assert predictions() == expected

"""Every kernel, on the card against the CPU."""

import ast
import importlib
from pathlib import Path

import numpy as np
import pytest

import paddlish.kernels
from paddlish.engine.cuda import machine
from paddlish.engine.cuda.placement import touched
from paddlish.engine.cuda.twins.registry import OUTDATED
from paddlish.engine.tape import Call, flattened
from tests.gpu import zoo

# They steer the tape, read the data or arrange a batch, so they follow from no parameter.
HOST_MODULES = "control feeding files indexing player samples text queue walking"
HOST_KERNELS = """
    beams.* candidates.path_spans candidates.path_steps candidates.noise_spans candidates.draw_noise
    ctc.measure gathering.bag_scale gathering.carry_in gathering.carry_out labels.whole_span
    labels.densify guards.mark_not_finite
    checks.has_height lazy_rows.count_step packed.span_lengths updates.tick updates.count_average
    scattering.count_entries scattering.sort scattering.span_scales sums.count_pieces
    sums.limit_pieces sums.are_short sums.count_chunks sums.cut_spans recurrence.list_rows
    recurrence.are_many
"""
# The engine takes another way on a card: products of unfolded windows, whole and unpacked.
CPU_KERNELS = """
    convolution.* winograd.* winners.* maxima.project_max maxima.winners_input_gradient
    maxima.winners_weight_gradient maxima.winners_bias_gradient matmul.pack matmul.multiply_halves
    gathering.bag_halves elementwise.column_sum_halves guards.are_moderate
"""
# The host needs the paths that a search keeps, and the ids of a lookup that the model has chosen.
WAITS = {
    "search": ["beams.extend"],
    "pooling": ["scattering.sort"],
    "sampled_classes": ["scattering.sort"],
}


def name_of(kernel):
    return f"{kernel.__module__.rpartition('.')[2]}.{kernel.__name__}"


def every_kernel():
    for path in Path(paddlish.kernels.__file__).parent.glob("c[pu][ud]*/*.py"):
        for node in ast.parse(path.read_text()).body:
            if "kernel" in map(ast.unparse, getattr(node, "decorator_list", ())):
                module = importlib.import_module(f"paddlish.kernels.{path.parent.name}.{path.stem}")
                yield getattr(module, node.name)


@pytest.fixture(scope="module")
def played():
    """The kernels that each model has given to the card, and those that stopped it to read."""
    found = {}

    def play(name):
        if name not in found:
            moved, waiting = set(), set()

            def lower(tape, memory, lower=machine.Lowered):
                lowered = lower(tape, memory)
                placement, recorded = lowered.placement, lowered.recorded
                moved.update(call.kernel for call in placement.calls)
                for call in recorded.walks:
                    moved.update(
                        x for x in flattened((call.kernel, *call.arguments)) if callable(x)
                    )
                for call in recorded.code:
                    is_on_host = isinstance(call, Call) and call not in recorded.walks
                    if is_on_host and any(map(placement.is_on_card, touched(call))):
                        waiting.add(call.kernel)
                return lowered

            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(machine, "Lowered", lower)
                zoo.compare(name, np.float64)
            found[name] = moved, waiting
        return found[name]

    return play


@pytest.mark.parametrize("name", zoo.MODELS)
def test_model_gives_the_cpus_results_and_seldom_waits_for_the_card(name, played):
    moved, waiting = played(name)
    assert moved
    assert list(map(name_of, waiting)) == WAITS.get(name, [])


def test_no_kernel_is_missed(played):
    moved = set().union(*(played(name)[0] for name in zoo.MODELS))
    excused = {*HOST_KERNELS.split(), *CPU_KERNELS.split()}
    excused |= {f"{module}.*" for module in HOST_MODULES.split()}
    names = [name_of(kernel) for kernel in every_kernel() if kernel not in moved]
    missed = [x for x in names if x not in excused and f"{x.partition('.')[0]}.*" not in excused]
    assert not missed, f"add a model for {missed} to the zoo, or excuse them above"


def test_twins_have_kept_up_with_their_kernels():
    assert OUTDATED == []

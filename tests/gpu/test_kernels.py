"""Every kernel, on the card against the CPU."""

import ast
import importlib
from pathlib import Path

import numpy as np
import pytest

import paddlish
from paddlish.runtime.cuda import executor
from paddlish.runtime.cuda.overrides.registry import OUTDATED
from paddlish.runtime.cuda.placement import touched
from paddlish.runtime.tape import Call, flattened
from tests.gpu import zoo

PACKAGE = Path(paddlish.__file__).parent
# They steer the tape, read the data or arrange a batch, so they follow from no parameter.
HOST_MODULES = (
    "control_flow gather_batch files ragged interpreter collate scan launch_queue walking"
)
HOST_KERNELS = """
    beam_search.* sampled_softmax.path_spans sampled_softmax.path_steps sampled_softmax.noise_spans sampled_softmax.draw_noise
    ctc.measure gather_scatter.bag_scale gather_scatter.carry_in gather_scatter.carry_out labels.whole_span
    labels.densify finite_check.mark_not_finite
    asserts.has_height lazy.count_step selected_columns.span_lengths dense.tick dense.count_average
    scatter.count_entries scatter.sort scatter.span_scales reductions.count_pieces
    reductions.limit_pieces reductions.are_short reductions.count_chunks reductions.cut_spans persistent_rnn.list_rows
    persistent_rnn.are_many
"""
# The engine takes another way on a card: products of unfolded windows, whole and unpacked.
CPU_KERNELS = """
    direct.* winograd.* maxpool_backward.* segment_max.project_max segment_max.winners_input_gradient
    segment_max.winners_weight_gradient segment_max.winners_bias_gradient matmul.pack matmul.multiply_halves
    gather_scatter.bag_halves elementwise.column_sum_halves finite_check.are_moderate
"""
# The host needs the paths that a search keeps, and the ids of a lookup that the model has chosen.
WAITS = {
    "search": ["beam_search.extend"],
    "pooling": ["scatter.sort"],
    "sampled_classes": ["scatter.sort"],
}


def name_of(kernel):
    return f"{kernel.__module__.rpartition('.')[2]}.{kernel.__name__}"


def every_kernel():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if "kernel" in map(ast.unparse, getattr(node, "decorator_list", ())):
                module = importlib.import_module(
                    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
                )
                yield getattr(module, node.name)


@pytest.fixture(scope="module")
def played():
    """The kernels that each model has given to the card, and those that stopped it to read."""
    found = {}

    def play(name):
        if name not in found:
            moved, waiting = set(), set()

            def lower(tape, memory, lower=executor.Lowered):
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
                patch.setattr(executor, "Lowered", lower)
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

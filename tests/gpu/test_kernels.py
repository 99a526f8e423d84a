"""Every kernel, on the GPU against the CPU."""

import ast
import importlib
from pathlib import Path

import numpy as np
import pytest

import paddlish
from paddlish.kernels import rng, term_statistics, trees
from paddlish.kernels.cpu import (
    asserts,
    bfloat16,
    elementwise,
    embedding_bag,
    finite_check,
    gather_scatter,
    labels,
    matmul,
    matmul_int8,
    matmul_pack,
    ragged,
    sampled_softmax,
    selected_columns,
    unique,
)
from paddlish.kernels.cpu.conv import direct, maxpool_backward, response_norm, winograd
from paddlish.kernels.cpu.sequence import beam_search, ctc, positions, segment_max, windows
from paddlish.kernels.cuda import persistent_rnn, reductions, scatter
from paddlish.kernels.io import collate, files, gather_batch, ngrams, scan
from paddlish.kernels.optim import dense, lazy
from paddlish.runtime import control_flow, interpreter
from paddlish.runtime.cuda import executor, launch_queue
from paddlish.runtime.cuda.placement import accessed, check_declarations
from paddlish.runtime.tape import Call, flattened
from tests.gpu import zoo

PACKAGE = Path(paddlish.__file__).parent
# These control the tape, read the data or index a batch, so they depend on no parameter.
HOST_MODULES = [
    beam_search,
    collate,
    control_flow,
    files,
    gather_batch,
    interpreter,
    launch_queue,
    ngrams,
    positions,
    ragged,
    scan,
    term_statistics,
    trees,
    unique,
    windows,
]
HOST_KERNELS = [
    asserts.assert_height,
    ctc.size_workspaces,
    dense.count_average,
    dense.advance_clock,
    finite_check.mark_not_finite,
    embedding_bag.bag_scale,
    gather_scatter.index_loaded_state,
    gather_scatter.count_stored_state,
    labels.densify,
    labels.whole_span,
    lazy.count_step,
    persistent_rnn.has_more_samples,
    persistent_rnn.list_rows,
    reductions.count_partials,
    reductions.count_tiles,
    reductions.limit_partials,
    reductions.spans_are_short,
    reductions.tile_spans,
    reductions.zero_counters,
    rng.fill_random,
    sampled_softmax.negative_sample,
    sampled_softmax.negative_sample_spans,
    sampled_softmax.tree_path_spans,
    sampled_softmax.tree_path_nodes,
    scatter.count_entries,
    scatter.sort,
    scatter.span_scales,
    selected_columns.span_lengths,
]
# On a GPU the engine uses im2col and plain GEMMs, with no packing, split-K or fused max pooling.
CPU_MODULES = [bfloat16, direct, matmul_int8, maxpool_backward, response_norm, winograd]
CPU_KERNELS = [
    elementwise.column_sums_split_k,
    finite_check.cannot_overflow,
    embedding_bag.bag_split_k,
    matmul.add_splits,
    matmul.gemm_split_k,
    matmul_pack.pack,
    segment_max.argmax_rows,
    segment_max.matmul_segment_max,
    segment_max.matmul_max_bias_gradient,
    segment_max.matmul_max_input_gradient,
    segment_max.matmul_max_weight_gradient,
]
# The host needs a search's surviving beams, and the ids or slices that the model has chosen.
SYNCHRONIZING_KERNELS = {
    "search": [beam_search.extend],
    "cached_search": [beam_search.extend],
    "parts_of_sequences": [control_flow.set_height_from_spans, scatter.sort],
    "pooling": [scatter.sort],
    "sampled_classes": [scatter.sort],
    "slices_and_windows": [
        control_flow.set_height_from_spans,
        reductions.count_tiles,
        reductions.spans_are_short,
        reductions.tile_spans,
        scatter.sort,
    ],
}


def every_kernel():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if "kernel" in map(ast.unparse, getattr(node, "decorator_list", ())):
                module = importlib.import_module(
                    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
                )
                yield getattr(module, node.name)


CUDA_KERNELS = {x for x in every_kernel() if ".kernels.cuda." in x.__module__}
"""The CPU's compiler, which checks declarations, would not otherwise see these."""


@pytest.fixture(scope="module")
def kernels_of():
    """Each model's device kernels, and its host kernels that wait to read device memory."""
    found = {}

    def run(name):
        if name not in found:
            on_device, waiting = set(), set()

            def lower(tape, memory, lower=executor.LoweredTape):
                lowered = lower(tape, memory)
                placement, recorded = lowered.placement, lowered.recorded
                on_device.update(call.kernel for call in placement.calls)
                for call in recorded.launch_configs:
                    if call.kernel in CUDA_KERNELS - {persistent_rnn.run_recurrence}:
                        check_declarations(call)
                    on_device.update(
                        x for x in flattened((call.kernel, *call.arguments)) if callable(x)
                    )
                for call in recorded.code:
                    is_on_host = isinstance(call, Call) and call not in recorded.launch_configs
                    if is_on_host and any(map(placement.is_on_device, accessed(call))):
                        waiting.add(call.kernel)
                return lowered

            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(executor, "LoweredTape", lower)
                zoo.compare(name, np.float64)
            found[name] = on_device, waiting
        return found[name]

    return run


@pytest.mark.parametrize("name", zoo.MODELS)
def test_model_gives_the_cpus_results_and_seldom_waits_for_the_gpu(name, kernels_of):
    on_device, waiting = kernels_of(name)
    assert on_device
    assert waiting == set(SYNCHRONIZING_KERNELS.get(name, []))


def test_no_kernel_is_missed(kernels_of):
    on_device = set().union(*(kernels_of(name)[0] for name in zoo.MODELS))
    covered = {*on_device, *HOST_KERNELS, *CPU_KERNELS}
    excused_modules = {module.__name__ for module in HOST_MODULES + CPU_MODULES}
    missed = [
        f"{kernel.__module__}.{kernel.__name__}"
        for kernel in every_kernel()
        if kernel not in covered and kernel.__module__ not in excused_modules
    ]
    assert not missed, f"add a model for {missed} to the zoo, or excuse them above"

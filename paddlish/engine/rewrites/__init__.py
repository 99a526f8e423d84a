"""Graph optimization passes: rewrite rules that do less work for the same results."""

from collections.abc import Collection
from functools import partial

from paddlish.engine.rewrites import conv_algorithm, fusion, image_layout, lookups, pooling
from paddlish.engine.rewrites.lstm import fuse_lstm_state
from paddlish.engine.rewrites.rewriter import Rewriter
from paddlish.engine.rewrites.rnn_state import make_stateful
from paddlish.engine.rewrites.span_ends import hoist_span_ends
from paddlish.engine.rewrites.sparse_gradients import read_row_wise
from paddlish.graph import ops
from paddlish.graph.lowering import Graph
from paddlish.runtime.options import EngineOptions


def optimize_graph(graph: Graph, tables: Collection[str], options: EngineOptions) -> None:
    """Run all passes on `graph`. The parameters named in `tables` are read row by row."""
    if options.carry_state:
        make_stateful(graph)
    rewriter = Rewriter(graph)
    read_row_wise(rewriter, tables)
    # A rule may route a gradient around the very value whose gradient a callback reads.
    reads_gradients = any(
        isinstance(node.op, ops.HostCallback) and node.op.gradients for node in graph.roots
    )
    # On a GPU, a dense GEMM costs less than a sparse backward pass through the argmax.
    argmax_rules = [] if options.gpu else [pooling.fuse_matmul_maxpool]
    conv_argmax_rules = [] if options.gpu else [conv_algorithm.fuse_conv_maxpool]
    if options.tuning.rewrites and not reads_gradients:
        if not options.gpu:
            rewriter.sweep(image_layout.fuse_response_norm)
        rewriter.run_to_fixpoint(image_layout.sink_transpose, image_layout.merge_transposes)
        if not options.gpu:
            rewriter.sweep(partial(conv_algorithm.choose_algorithm, options))
        rewriter.run_to_fixpoint(image_layout.sink_activation_below_maxpool, *conv_argmax_rules)
        if not options.gpu:
            rewriter.run_to_fixpoint(image_layout.separate_pooling, image_layout.merge_transposes)
        rewriter.sweep(hoist_span_ends)
        rewriter.run_to_fixpoint(pooling.fuse_scale_into_bag, pooling.fuse_gather_into_pooling)
        rewriter.sweep(pooling.hoist_matmul_above_bag)
        rewriter.sweep(lookups.deduplicate_lookups)
        rewriter.run_to_fixpoint(
            lookups.compose_gathers, pooling.sink_activation_below_segment_max, *argmax_rules
        )
        rewriter.run_to_fixpoint(
            lookups.compose_gathers, lookups.hoist_above_gather, lookups.hoist_matmul_above_context
        )
        rewriter.sweep(fusion.fuse_softmax_cross_entropy)
        rewriter.sweep(fusion.fuse_add_into_matmul(graph, late_lookups=not options.gpu))
        rewriter.sweep(fuse_lstm_state)

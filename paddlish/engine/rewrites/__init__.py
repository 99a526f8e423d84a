"""Graph optimization passes: rewrite rules that do less work for the same results."""

from collections.abc import Collection

from paddlish.engine.rewrites import conv_algorithm, fusion, image_layout, lookups, pooling
from paddlish.engine.rewrites.lstm import remember_the_cell
from paddlish.engine.rewrites.rewriter import Editor
from paddlish.engine.rewrites.rnn_state import carry_state
from paddlish.engine.rewrites.sparse_gradients import read_by_rows
from paddlish.graph import ops
from paddlish.graph.lowering import Graph
from paddlish.runtime.options import EngineOptions


def prepare(graph: Graph, tables: Collection[str], options: EngineOptions) -> None:
    """Run all passes on `graph`. The parameters named in `tables` are read row by row."""
    if options.carry_state:
        carry_state(graph)
    rewriter = Editor(graph)
    read_by_rows(rewriter, tables)
    # A rule may route a gradient around the very value whose gradient a callback reads.
    reads_gradients = any(
        isinstance(node.op, ops.Watch) and node.op.gradients for node in graph.roots
    )
    if options.gpu:
        rewriter.sweep(conv_algorithm.unfold)
    # On a GPU, a dense GEMM costs less than a sparse backward pass through the argmax.
    argmax_rules = [] if options.gpu else [pooling.pool_the_product]
    if options.tuning.rewrites and not reads_gradients:
        rewriter.settle(image_layout.transpose_later, image_layout.merge_transposes)
        rewriter.sweep(conv_algorithm.choose_method)
        rewriter.settle(image_layout.activate_the_winners, conv_algorithm.pool_the_convolution)
        if not options.gpu:
            rewriter.settle(image_layout.pool_by_lines, image_layout.merge_transposes)
        rewriter.settle(pooling.weigh_in_bag, pooling.pool_through_index)
        rewriter.sweep(pooling.project_before_bag)
        rewriter.sweep(lookups.look_up_distinct)
        rewriter.settle(lookups.compose, pooling.pool_before_activation, *argmax_rules)
        rewriter.settle(lookups.compose, lookups.work_before_gather, lookups.project_before_window)
        rewriter.sweep(fusion.differentiate_logits)
        rewriter.sweep(fusion.accumulator(graph, late_lookups=not options.gpu))
        rewriter.sweep(remember_the_cell)

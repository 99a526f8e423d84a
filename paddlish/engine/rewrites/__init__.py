"""General rules that make a graph do less work for the same numbers."""

from collections.abc import Collection

from paddlish.engine.rewrites import conv_algorithm, fusion, image_layout, lookups, pooling
from paddlish.engine.rewrites.lstm import remember_the_cell
from paddlish.engine.rewrites.rewriter import Editor
from paddlish.engine.rewrites.rnn_state import carry_state
from paddlish.engine.rewrites.sparse_gradients import read_by_rows
from paddlish.graph.lowering import Graph
from paddlish.graph.ops import core as ops
from paddlish.runtime.options import EngineOptions


def prepare(graph: Graph, tables: Collection[str], options: EngineOptions) -> None:
    """Make `graph` ready to run, with the parameters named in `tables` read row by row."""
    if options.carry_state:
        carry_state(graph)
    editor = Editor(graph)
    read_by_rows(editor, tables)
    # A rule may route a gradient around the very value whose gradient is to be shown.
    shows_gradients = any(
        isinstance(node.op, ops.Watch) and node.op.gradients for node in graph.roots
    )
    if options.gpu:
        editor.sweep(conv_algorithm.unfold)
    # On a GPU, a whole product costs less than a walk through the winners.
    by_winners = [] if options.gpu else [pooling.pool_the_product]
    if options.tuning.rewrites and not shows_gradients:
        editor.settle(image_layout.transpose_later, image_layout.merge_transposes)
        editor.sweep(conv_algorithm.choose_method)
        editor.settle(image_layout.activate_the_winners, conv_algorithm.pool_the_convolution)
        if not options.gpu:
            editor.settle(image_layout.pool_by_lines, image_layout.merge_transposes)
        editor.settle(pooling.weigh_in_bag, pooling.pool_through_index)
        editor.sweep(pooling.project_before_bag)
        editor.sweep(lookups.look_up_distinct)
        editor.settle(lookups.compose, pooling.pool_before_activation, *by_winners)
        editor.settle(lookups.compose, lookups.work_before_gather, lookups.project_before_window)
        editor.sweep(fusion.differentiate_logits)
        editor.sweep(fusion.accumulator(graph, late_lookups=not options.gpu))
        editor.sweep(remember_the_cell)

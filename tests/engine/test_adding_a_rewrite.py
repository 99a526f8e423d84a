"""The page on adding a rewrite runs as written."""

import re
from pathlib import Path

import pytest

from paddlish.engine import program, rewrites

PAGE = (Path(__file__).parents[2] / "docs" / "adding-a-rewrite.md").read_text("utf-8")
RULE, SWEEP, TEST = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def run_page(monkeypatch, rule):
    """Run the page's test with the rule installed. Returns the nodes that each sweep removed."""
    names, removed = {}, []
    exec(rule + TEST, names)

    def optimize_graph(graph, tables, options):
        if options.tuning.rewrites:
            count = len(graph.nodes())
            exec(SWEEP, names | {"rewriter": rewrites.Rewriter(graph)})
            removed.append(count - len(graph.nodes()))
        rewrites.optimize_graph(graph, tables, options)

    monkeypatch.setattr(program, "optimize_graph", optimize_graph)
    names["test_merged_affines_compute_the_same"]()
    return removed


def test_the_rule_saves_an_op_and_changes_no_result(monkeypatch):
    assert set(run_page(monkeypatch, RULE)) == {1}


def test_a_wrong_rule_fails_the_test(monkeypatch):
    with pytest.raises(AssertionError, match="rewrites change the cost"):
        run_page(monkeypatch, RULE.replace("outer.slope * inner.intercept", "inner.intercept"))

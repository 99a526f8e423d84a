"""A model's boxes and arrows, and their Graphviz text."""

import pytest

from paddlish.config.loading import load_config
from paddlish.report.diagram import diagram_of
from tests.command import run_command
from tests.conformance.test_cases import CASES

CONFIG = r"""
settings: {batch_size: 2}
layers:
  x: {data: 3, name: "a\"]; \\N &lt;\n"}
  boot: {last_seq: {last_seq: x, name: inner_last, agg_level: seq}}
  outer:
    recurrent_group: {subsequence: x}
    step:
      takes: sentence
      layers:
        first: {first_seq: sentence}
        inner:
          recurrent_group: sentence
          step:
            takes: word
            layers:
              before: {memory: state, size: 3, boot_layer: first}
              state:
                mixed: [{dotmul_operator: word, b: word}, {full_matrix_projection: before}]
                act: tanh
                bias_attr: true
            returns: state
      returns: inner
outputs: outer
"""

DOT = r"""digraph model {
  node [shape=box];
  l0 [label="a\"]; \\N &amp;lt;\\n type=data size=3\l"];
  l1 [label="inner_last type=last_seq size=3\l"];
  l2 [label="boot type=last_seq size=3\l"];
  subgraph cluster_3_0 {
    label="outer";
    style=dashed;
    l3 [label="first type=first_seq size=3\l"];
    subgraph cluster_4_1 {
      label="inner";
      style=dashed;
      l4 [label="state+delay1 type=memory size=3\l"];
      l5 [label="state type=mixed size=3\lact=tanh bias=_state@inner@outer.wbias\l", style=bold];
    }
  }
  l0 -> l1;
  l1 -> l2;
  l0 -> l3;
  l3 -> l4 [style=dashed];
  l0 -> l5;
  l0 -> l5;
  l4 -> l5 [label="_state@inner@outer.w1"];
  l5 -> l4 [style=dashed];
}
"""


def test_groups_memories_and_odd_names(tmp_path):
    (tmp_path / "c.yaml").write_text(CONFIG)
    assert run_command(tmp_path, "make_diagram", "c.yaml", "-") == DOT


def test_a_config_is_not_overwritten(tmp_path):
    (tmp_path / "c.yaml").write_text(CONFIG)
    run_command(tmp_path, "make_diagram", "c.yaml", "c.yaml", status=2)
    assert (tmp_path / "c.yaml").read_text() == CONFIG


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_parameter_and_data_layer_is_drawn(path):
    model = load_config(path.with_suffix(".py")).model
    diagram = diagram_of(model)

    drawn = {name for box in diagram.boxes for name in box.parameters.values()}
    assert drawn | {x.parameter for x in diagram.arrows if x.parameter} == set(model.parameters)
    assert {box.name for box in diagram.boxes if box.type == "data"} >= set(model.inputs)

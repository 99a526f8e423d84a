"""Working projects with one change: an argument of one call, or the type of one input.

The projects are the conformance cases, and a few more for the functions that those do not call.
Both layers and arguments are found by introspection, so a new one is tried without any change here.
"""

import ast
import inspect
import json
import random
import typing
from collections import abc, defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from paddlish import trainer_config_helpers as helpers
from tests.generated.bad_samples import STEMS, SUFFIXES
from tests.generated.trials import REACHED, Trial
from tests.pretrained.checkpoints import shared_checkpoint

CONFORMANCE = Path(__file__).parents[1] / "conformance"
PLACE = r"config\.py|sample \d|pass \d+, batch|[Ll]ayer '|provider '|parameter '|rows differ: '"

VALUES = [
    *("0", "1", "2", "3", "7", "-1", "-5", "2.0", "1.5", "1e-30", "1e30"),
    *("10**9", "2**31", "10**400", "float('nan')", "float('inf')"),
    *("None", "True", "False", "''", "'3'", "'no'", "'x' * 5000", "object()", "len", "{1: 2}"),
    *("[]", "[0]", "[-1, 2]", "[1, 2, 3]", "[None]", "['a']", "[[1]]", "[float('nan')]"),
    *("ReluActivation", "SoftmaxActivation()", "SequenceSoftmaxActivation()", "MaxPooling()"),
    *("ParamAttr()", "ExtraAttr(drop_rate=0.5)"),
]
NEVER_VALID = {"object()", "float('nan')", "[float('nan')]", "ReluActivation"}
SIGNED = {
    "context_start",
    "positive_label",
    "stride",
    "device",
    "boot_with_const_id",
    "max_sort_size",
}
"""Integers that may be negative in some function."""
UNBOUNDED = {"device", "max_average_window"}

PREAMBLE = """\
from paddle.trainer_config_helpers import *
define_py_data_sources2("train.list", None, module="case_provider", obj="process")
settings(batch_size=4, learning_rate=0.001)
image = data_layer("image", 32, height=4, width=4)
label = data_layer("label", 3)
words = data_layer("words", 3)
query = data_layer("query", 3)
steps = fc_layer(embedding_layer(words, 4), 4)
out = fc_layer(image, 3, act=SoftmaxActivation())
inputs(image, label, words, query)
outputs(square_error_cost(out, out))
"""
MORE_INPUTS = [
    ["image", "dense_vector", 32],
    ["label", "integer_value", 3],
    ["words", "integer_value_sequence", 3],
    ["query", "integer_value", 3],
]
MORE_CALLS = [
    "outputs(huber_classification_cost(fc_layer(out, 1), maxid_layer(fc_layer(out, 2))))",
    "outputs(sum_cost(mixed_layer(input=slice_projection(img_conv_layer(image, 1, 3), [(0, 2)]))))",
    "outputs(sum_cost(clip_layer(steps, -0.5, 0.5)))",
    "outputs(sum_cost(multiplex_layer([label, out, out, out])))",
    "printer_layer(out, 'out is %s')",
    "outputs(sum_cost(crop_layer(img_conv_layer(image, 1, 3), 1, shape=[0, 0, 2, 2])))",
    "outputs(sum_cost(dot_product_attention(steps, steps, last_seq(steps))))",
    "outputs(sum_cost(multi_head_attention(out, steps, steps, 2, 2, 2, 'additive attention')))",
    "outputs(sum_cost(seq_slice_layer(steps, kmax_seq_score_layer(fc_layer(steps, 1)), None)))",
    "outputs(sum_cost(sub_seq_layer(steps, *[maxid_layer(fc_layer(out, 1))] * 2)))",
    (
        "outputs(sum_cost(sub_nested_seq_layer(recurrent_group(lambda a, b: fc_layer(b, 2), "
        "[steps, StaticInput(steps)]), kmax_seq_score_layer(fc_layer(steps, 1)))))"
    ),
    "outputs(sum_cost(mixed_layer(input=conv_projection(image, 3, 2, num_channels=2))))",
    "outputs(sum_cost(mixed_layer(input=conv_operator(image, fc_layer(out, 36), 3, 2, 2))))",
    "outputs(warp_ctc_layer(seq_concat_layer(steps, steps), words, blank=3))",
    "outputs(binary_cross_entropy_with_logits(fc_layer(out, 3, act=LinearActivation()), out))",
    "outputs(hinge_cost(fc_layer(out, 3, act=LinearActivation()), label))",
    "outputs(sum_cost(fc_layer(standardize_layer(out, [0] * 3, [2] * 3), 2)))",
    "ensemble(lambda: fc_layer(image, 3, act=LinearActivation()), 2, label=label)",
    "f1_evaluator(out, label)",
    "roc_auc_evaluator(fc_layer(out, 3, act=SoftmaxActivation()), label)",
    "mae_evaluator(out, out)",
    "rmse_evaluator(out, out)",
    "pnpair_evaluator(out, label, query)",
    "classification_error_printer_evaluator(out, label)",
    "gradient_printer_evaluator(out)",
    "maxframe_printer_evaluator(fc_layer(steps, 1))",
    "maxid_printer_evaluator(out)",
    "value_printer_evaluator(out)",
    "small_vgg(data_layer('photo', 3072), 3, 3)",
    "vgg_16_network(data_layer('photo', 3072), 3, 3)",
]


@dataclass(frozen=True)
class Project:
    name: str
    config: str
    case: dict

    def callees(self):
        return list(filter(None, dict.fromkeys(map(_callee, ast.walk(ast.parse(self.config))))))

    def files(self):
        files = {
            "config.py": self.config,
            "case_provider.py": (CONFORMANCE / "case_provider.py").read_text(),
            "inputs.json": json.dumps(self.case.get("inputs", [])),
        }
        for part in {"train", "test"} & set(self.case):
            files |= {f"{part}.json": json.dumps(self.case[part]), f"{part}.list": f"{part}.json"}
        return files | self.case.get("files", {})

    def trial(self, rng, change, files, *, is_bad=False):
        predicts = not self.case.get("passes", 1) or ("predict" in self.case and rng.random() < 0.2)
        return Trial(f"{self.name}: {change}", self.files() | files, PLACE, is_bad, predicts)


@cache
def projects():
    recorded = [
        Project(path.stem, path.with_suffix(".py").read_text(), json.loads(path.read_text()))
        for path in sorted(CONFORMANCE.glob("cases/*/*.json"))
    ]
    case = {"inputs": MORE_INPUTS, "train": _samples(random.Random(0), MORE_INPUTS)}
    listed = [*recorded, *(Project("more", PREAMBLE + call, case) for call in MORE_CALLS)]
    listed.append(_encoder_project())
    called = {function for project in listed for function in project.callees()}
    calls = (_plain_call(x) for x in public_functions() if x not in called)
    return [*listed, *(Project("more", PREAMBLE + call, case) for call in calls)]


def _encoder_project():
    bert = shared_checkpoint()
    inputs = [
        *MORE_INPUTS[:2],
        ["words", "integer_value_sequence", len(bert.tokens)],
        MORE_INPUTS[3],
    ]
    config = PREAMBLE.replace('"words", 3', f'"words", {len(bert.tokens)}')
    config += f"outputs(sum_cost(pretrained_encoder(words, {str(bert.folder)!r})))"
    return Project("more", config, {"inputs": inputs, "train": _samples(random.Random(0), inputs)})


def public_functions():
    """Those that take arguments."""
    functions = (x for name, x in vars(helpers).items() if inspect.isfunction(x) and name[0] != "_")
    return [x for x in dict.fromkeys(functions) if inspect.signature(x).parameters]


def _plain_call(function):
    """For a layer of dense rows and sizes. Any other function needs a line in MORE_CALLS."""
    required = [x for x in inspect.signature(function).parameters.values() if x.default is x.empty]
    given = (f"{x.name}={4 if x.annotation in (int, float) else 'steps'}" for x in required)
    return f"outputs(sum_cost({function.__name__}({', '.join(given)})))"


@cache
def callers():
    """For each public function or class that takes arguments, the projects that call it."""
    found = defaultdict(list)
    for project in projects():
        for function in project.callees():
            if inspect.signature(function).parameters:
                found[function].append(project)
    return found


def bad_config(seed):
    rng = random.Random(seed)
    return _change_type(rng) if seed % 8 == 0 else _change_argument(rng)


def _change_argument(rng):
    counts = [len(inspect.signature(function).parameters) ** 0.5 for function in callers()]
    (function,) = rng.choices(list(callers()), counts)
    project = rng.choice(callers()[function])
    tree = ast.parse(project.config)
    call = rng.choice([node for node in ast.walk(tree) if _callee(node) is function])
    parameters = list(inspect.signature(function).parameters.values())
    position = rng.randrange(len(parameters))
    parameter = parameters[position]

    earlier = [
        node.id
        for statement in tree.body
        for node in getattr(statement, "targets", ())
        if isinstance(node, ast.Name) and statement.end_lineno < call.lineno
    ]
    takes_layers = "LayerOutput" in str(parameter.annotation)
    if earlier and rng.random() < (0.7 if takes_layers else 0.05):
        value, is_bad = rng.choice(["{}", "{}", "{}", "[{}, {}]"]), False
        value = value.format(*rng.choices(earlier, k=2))
    else:
        value = rng.choice(VALUES)
        is_bad = _is_invalid(parameter, value)

    changed = ast.parse(f"print({REACHED!r}) or ({value})", mode="eval").body
    if position < len(call.args):
        call.args[position] = changed
    elif parameter.kind is parameter.VAR_POSITIONAL:
        call.args.append(changed)
    else:
        others = [keyword for keyword in call.keywords if keyword.arg != parameter.name]
        call.keywords = [*others, ast.keyword(parameter.name, changed)]
    about = f"{function.__name__}({parameter.name}={value})"
    return project.trial(rng, about, {"config.py": ast.unparse(tree)}, is_bad=is_bad)


def _callee(node):
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        function = getattr(helpers, node.func.id, None)
        if getattr(function, "__module__", "").startswith("paddlish."):
            return function
    return None


def _is_invalid(parameter, source):
    """Whether it is surely wrong. Configs pass None for a default, and 0 or 1 for no or yes."""
    if parameter.annotation is typing.Any:
        return source in NEVER_VALID and parameter.name == "initial_value"
    value = eval(source, dict(vars(helpers)))
    if value is None or (isinstance(value, int) and value in (0, 1)):
        return False
    return source in NEVER_VALID or not _conforms(value, parameter.annotation, parameter.name)


def _conforms(value, annotation, name):
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    is_number = isinstance(value, int | float) and abs(value) < 1e38
    if origin is typing.Literal:
        return value in members
    if origin is abc.Sequence:
        items = value if isinstance(value, list) else [value]
        return all(_conforms(item, members[0], name) for item in items)
    if origin in (abc.Callable, abc.Mapping):
        return isinstance(value, origin)
    if members:
        return any(_conforms(value, member, name) for member in members)
    if annotation is int:
        low, high = -(2**31) * (name in SIGNED), 2 ** (63 if name in UNBOUNDED else 31)
        return is_number and value % 1 == 0 and low <= value < high
    if annotation is bool:
        return value in (0, 1)
    if annotation is float:
        return is_number
    return not isinstance(annotation, type) or isinstance(value, annotation)


def _change_type(rng):
    project = rng.choice([each for each in projects() if "case_provider" in each.config])
    inputs = [list(each) for each in project.case["inputs"]]
    position = rng.randrange(len(inputs))
    changed = inputs[position]
    if rng.random() < 0.8:
        changed[1] = rng.choice(STEMS) + rng.choice(SUFFIXES)
    else:
        changed[2] = rng.choice([1, changed[2] + 1, 3 * changed[2]])
    files = {"inputs.json": json.dumps(inputs)}
    for part in sorted({"train", "test"} & set(project.case)):
        samples = [
            [*sample[:position], _value(rng, *changed[1:]), *sample[position + 1 :]]
            for sample in project.case[part]
        ]
        files[f"{part}.json"] = json.dumps(samples)
    return project.trial(rng, "{} as {}({})".format(*changed), files)


def _samples(rng, inputs):
    return [[_value(rng, type_name, dim) for _, type_name, dim in inputs] for _ in range(6)]


def _value(rng, type_name, dim):
    for suffix, inner in (("_sub_sequence", "_sequence"), ("_sequence", "")):
        if type_name.endswith(suffix):
            inner_type = type_name.removesuffix(suffix) + inner
            return [_value(rng, inner_type, dim) for _ in range(rng.randrange(4))]
    if type_name == "dense_vector":
        return [round(rng.random(), 2) for _ in range(dim)]
    if type_name == "integer_value":
        return rng.randrange(dim)
    ids = [rng.randrange(dim) for _ in range(rng.randrange(3))]
    return ids if type_name == "sparse_binary_vector" else [[each, 0.5] for each in ids]

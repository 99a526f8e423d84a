"""Has a released paddlish save a tiny model of each task, for tests/checkpoint/test_old_models.py.

Usage: python scripts/save_old_models.py OLD/bin/paddlish tests/checkpoint/format_1/0.1.0.tar.xz

Each project in the archive holds its config and made-up data, and what the release made of them:

    saved/pass-00000-00N   a checkpoint from the middle of the first pass
    saved/pass-00000       one from its end
    merged.zip             the latter, merged
    expected.json          its predictions, and the test events of an uninterrupted run
    final/                 the parameter files at the end of that run
"""

import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import numpy as np

PASSES = 3
SAMPLES = 100


@dataclass
class Project:
    files: dict[str, str | dict[str, np.ndarray]]
    """By name: a text, or the arrays of an `.npz`."""
    predictions: list[list[str]]
    """The arguments of each call of `predict`."""
    init: list[str] = field(default_factory=list)
    """The flags of `init`, if that writes the config."""
    edits: dict[str, str] = field(default_factory=dict)
    """Replacements in that config, for what `init` writes only for far more data."""
    config_flags: list[str] = field(default_factory=list)
    """What `predict` needs beside a folder, and `merge_model` stores."""
    can_merge: bool = True


def lines(make: Callable[[Random], str], count: int = SAMPLES) -> str:
    random = Random(count)
    return "".join(f"{make(random)}\n" for _ in range(count))


def words(random: Random, topic: int) -> str:
    common = random.choices(["the", "Café", "is", "so", "NOT", "rare!", "東京"], k=3)
    return " ".join([*common, f"topic{topic}"])


def text(random: Random, classes: int = 3) -> str:
    topic = random.randrange(classes)
    return f"class{topic}\t{words(random, topic)}"


def fasttext(random: Random) -> str:
    topics = random.sample(range(4), random.randint(1, 2))
    return " ".join([*(f"__label__{x}" for x in topics), *(words(random, x) for x in topics)])


def customer(random: Random) -> dict[str, object]:
    fee, plan = round(random.uniform(10, 90), 2), random.choice(["monthly", "yearly", "family"])
    leaves = fee + 30 * (plan == "monthly") > 60
    row = {"fee": fee, "months": random.randint(1, 60), "plan": plan}
    return row | {"remark": words(random, leaves), "label": "leaves" if leaves else "stays"}


def table(header: str, make: Callable[[Random], Iterable[object]]) -> str:
    return f"{header}\n" + lines(lambda random: ",".join(map(str, make(random))))


def house(random: Random) -> Iterable[object]:
    area, town = random.uniform(30, 200), random.choice(["Oslo", "Lima", "Perth"])
    return "NA" if area < 40 else f"{area:.1f}", town, f"{area * 1000 + 9000 * len(town):.2f}"


def click(random: Random) -> Iterable[object]:
    user, ad = random.randrange(9), random.randrange(5)
    return f"u{user}", f"a{ad}", f"{random.random():.3f}", int(user % 2 + ad > 2)


def libsvm(random: Random, is_regression: bool = False) -> str:
    row = {id_: round(random.gauss(0, 1), 3) for id_ in sorted(random.sample(range(1, 12), 4))}
    label = round(sum(row.values()), 3) if is_regression else min(row) % 3
    return f"{label} " + " ".join(f"{id_}:{value}" for id_, value in row.items())


def sentence(random: Random) -> str:
    place = random.choice(["Oslo B-PLACE", "New B-PLACE\nDelhi I-PLACE"])
    day = random.choice(["", "on O\nMonday B-DATE\n", "4 B-DATE\nMay I-DATE\n"])
    return f"{random.choice(['Flights', 'Trains'])} O\nto O\n{place}\n{day}"


def images(count: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(count)
    label = random.integers(0, 3, count)
    pixels = random.integers(0, 8, (count, 36)) / 8 + (np.arange(36) % 3 == label[:, None])
    return {"image": pixels.astype(np.float32), "label": label}


def initialised(
    name: str, data: str, *flags: str, layer: str = "probabilities", **edits: str
) -> Project:
    test = f"test-split{Path(name).suffix}"
    return Project({name: data}, [[test], [f"--layer={layer}", test]], [name, *flags], edits)


SEVERAL_LABELS = """\
data:
  train_list: data.csv
  test_list: data.csv
  module: paddlish
  obj: csv
  args:
    slots:
      x: {type: number, column: "*"}
      tags: {type: label, multiple: true}
settings: {batch_size: 16, learning_rate: 0.1, learning_method: adagrad}
layers:
  x: {data: }
  tags: {data: }
  probabilities: {fc: x, size: tags.size, act: sigmoid}
  cost: {multi_binary_label_cross_entropy: probabilities, label: tags}
outputs: cost
"""

IMAGES = """\
from paddle.trainer_config_helpers import *

define_py_data_sources2("train.npz", "test.npz", "paddlish", "numpy")
settings(
    batch_size=16,
    learning_rate=0.002,
    learning_method=MomentumOptimizer(0.9),
    regularization=L2Regularization(1e-3),
)
maps = img_conv_layer(
    data_layer("image"), 3, 4, num_channels=1, padding=1, act=LinearActivation(), bias_attr=False
)
maps = img_pool_layer(batch_norm_layer(maps, act=ReluActivation()), 2, stride=2)
label = data_layer("label")
outputs(classification_cost(fc_layer(maps, label.size, act=SoftmaxActivation()), label))
"""

PROVIDER = """\
import random

from paddle.trainer.PyDataProvider2 import *

ids = integer_value_sequence(8)


@provider(input_types={"source": ids, "before": ids, "target": ids})
def process(settings, count):
    for _ in range(int(count)):
        source = [random.randrange(2, 8) for _ in range(random.randint(1, 4))]
        yield {"source": source, "before": [0, *source], "target": [*source, 1]}
"""

RECURRENT = """\
from paddle.trainer_config_helpers import *

define_py_data_sources2(["100"], ["10"], "provider", "process")
settings(
    batch_size=16,
    learning_rate=0.02,
    learning_rate_schedule="poly",
    learning_rate_decay_a=0.01,
    learning_rate_decay_b=0.5,
    learning_method=AdamOptimizer(),
    model_average=ModelAverage(0.5),
)
source = dropout_layer(embedding_layer(data_layer("source", 8), 6), 0.2)
summary = pooling_layer(simple_gru(source, 4), pooling_type=AvgPooling())


def step(word):
    state = fc_layer([word, memory("state", 4, boot_layer=summary)], 4, name="state")
    return fc_layer(state, 8, act=SoftmaxActivation(), name="next")


if get_config_arg("is_generating", bool, False):
    word = GeneratedInput(size=8, embedding_name="vectors", embedding_size=6)
    outputs(beam_search(step, [word], 0, 1, beam_size=3, max_length=5, name="decoder"))
else:
    word = embedding_layer(data_layer("before", 8), 6, param_attr=ParamAttr(name="vectors"))
    guess = recurrent_group(step, word, name="decoder")
    outputs(classification_cost(guess, data_layer("target", 8)))
"""

OWN_LAYER = """\
from paddlish.graph import functions as fn
from paddlish.layers.draft import Draft


def twice_layer(input):
    return Draft("twice_layer", None, input).finish(input.size, lambda x: fn.add(x, x))
"""
WITH_OWN_LAYER = "from mine import twice_layer\n" + RECURRENT.replace(
    "simple_gru(source, 4)", "twice_layer(fc_layer(source, 4))"
)

SLOTS = '{"source": [2, 5, 7], "before": [0, 2, 5]}\n{"source": [3], "before": [0]}\n'
PADDLE_FILES = {"config.py": RECURRENT, "provider.py": PROVIDER, "new.jsonl": SLOTS}
CUSTOMERS = table("fee,months,plan,remark,label", lambda random: customer(random).values())
BIGRAMS = {"bag: true": "bag: true, ngrams: 2, buckets: 32"}
HASHED = {"user_id, min_count: 2": "user_id, hash: 32"}


def tagged_row(random: Random) -> Iterable[object]:
    x = [round(random.gauss(0, 1), 2) for _ in range(3)]
    return *x, " ".join(tag for tag, each in zip("abc", x, strict=True) if each > 0) or "d"


PROJECTS = {
    "text": initialised("data.tsv", lines(text)),
    "text_bigrams": initialised("data.tsv", lines(text), **BIGRAMS),
    "text_many_classes": initialised("data.tsv", lines(lambda x: text(x, 18), 160), "--task=text"),
    "text_several_labels": initialised("data.txt", lines(fasttext)),
    "csv_classes": initialised("data.csv", CUSTOMERS, "--column=remark=text"),
    "csv_regression": initialised("data.csv", table("area,town,target", house), layer="hidden"),
    "csv_clicks": initialised("data.csv", table("user_id,ad_id,bid,click", click), **HASHED),
    "csv_several_labels": Project(
        {"config.yaml": SEVERAL_LABELS, "data.csv": table("p,q,r,tags", tagged_row)}, [["data.csv"]]
    ),
    "jsonl": initialised("data.jsonl", lines(lambda random: json.dumps(customer(random)))),
    "libsvm_classes": initialised("data.svm", lines(libsvm)),
    "libsvm_regression": initialised(
        "data.svm", lines(lambda x: libsvm(x, True)), layer="estimate"
    ),
    "conll": initialised("data.conll", lines(sentence), layer="scores"),
    "numpy_images": Project(
        {"config.py": IMAGES, "train.npz": images(SAMPLES), "test.npz": images(10)},
        [["--top_k=3", "test.npz"]],
    ),
    "recurrent_group": Project(PADDLE_FILES, [["--top_k=3", "new.jsonl"]]),
    "beam_search": Project(
        PADDLE_FILES,
        [["--top_k=2", "new.jsonl"]],
        config_flags=["--config=config.py", "--config_args=is_generating=1"],
    ),
    "own_layer": Project(
        PADDLE_FILES | {"config.py": WITH_OWN_LAYER, "mine.py": OWN_LAYER},
        [["new.jsonl"]],
        config_flags=["--config=config.py"],
        can_merge=False,
    ),
}


def save(release: str, project: Project, folder: Path) -> None:
    def run(*args: str) -> list[object]:
        done = subprocess.run([release, *args], cwd=folder, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{folder.name}: {args}\n{done.stderr}")
        return list(map(json.loads, done.stdout.splitlines())) if "--json" in args[1:2] else []

    folder.mkdir()
    for name, content in project.files.items():
        if isinstance(content, str):
            (folder / name).write_text(content, "utf-8")
        else:
            np.savez(folder / name, **content)
    if project.init:
        run("init", ".", "--from", *project.init)
        (folder / project.init[0]).unlink()
        shrink(folder / "config.yaml", project.edits)

    train = ["train", "--json", f"--config={next(folder.glob('config.*')).name}"]
    run(*train, "--save_dir=saved", "--num_passes=1", "--saving_period_by_batches=4")
    events = run(*train, "--save_dir=uninterrupted", f"--num_passes={PASSES}")
    model = ["--model=saved/pass-00000", *project.config_flags]
    if project.can_merge:
        run("merge_model", *model, "--output=merged.zip")
    expected = {
        "models": [model, *[["--model=merged.zip"]] * project.can_merge],
        "predictions": [
            {"args": args, "results": run("predict", "--json", *model, *args)}
            for args in project.predictions
        ],
        "passes": PASSES,
        "tests": [event for event in events if event["kind"] == "test"],
    }
    (folder / "expected.json").write_text(json.dumps(expected))

    last = folder / "uninterrupted" / "latest"
    (folder / "final").mkdir()
    for name in json.loads((last / "checkpoint.json").read_text())["model"]["parameter"]:
        shutil.copy(last / name, folder / "final")
    for spare in (last.parent, *folder.glob("__pycache__")):
        shutil.rmtree(spare)


def shrink(config: Path, edits: dict[str, str]) -> None:
    """Narrow the layers, as the parameters are most of the archive."""
    text = re.sub(r"\bsize: (?!1\b)\d+", "size: 4", config.read_text("utf-8"))
    for old, new in edits.items():
        if old not in text:
            sys.exit(f"{config} has no {old!r}")
        text = text.replace(old, new)
    config.write_text(text, "utf-8")


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(release: str, output: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for name, project in PROJECTS.items():
            save(str(Path(release).absolute()), project, Path(scratch, name))
        with tarfile.open(output, "w:xz") as archive:
            for name in PROJECTS:
                archive.add(Path(scratch, name), name, filter=without_owner)


if __name__ == "__main__":
    main(*sys.argv[1:])

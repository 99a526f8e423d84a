import json
import random

import pytest

from paddlish.config.loading import load_config
from tests.command import logged_metrics, run_command, working_in


def init(folder, data, *flags, name="data.txt", status=0):
    (folder / name).write_text(data)
    return run_command(folder, "init", "new", "--from", name, *flags, status=status)


def last_test(folder, passes):
    flags = "--config=config.yaml", f"--num_passes={passes}", "--saving_period=100"
    return logged_metrics(run_command(folder / "new", "train", *flags))[-1]


def slots(folder):
    with working_in(folder / "new"):
        return load_config("config.yaml").model.train_data.args["slots"]


@pytest.mark.parametrize(
    ("task", "metric", "low", "high"),
    [
        ("text", "classification_error_evaluator", 0, 0.02),
        ("tabular", "classification_error_evaluator", 0, 0.15),
        ("tagging", "chunk_f1", 0.95, 1),
        ("click", "auc", 0.85, 1),
    ],
)
def test_a_sample_project_learns(tmp_path, task, metric, low, high):
    assert f"Wrote a {task} project" in run_command(tmp_path, "init", "new", "--task", task)
    assert "No problems found" in run_command(tmp_path / "new", "check", "--config=config.yaml")
    assert low <= last_test(tmp_path, 4)[metric] <= high


TEXTS = [
    (["no", "yes"][n % 2], f'"Item {n} is, I think, {["bad", "good"][n % 2]}') for n in range(40)
]


@pytest.mark.parametrize(
    "data",
    [
        "\ufeffMy data\t\n\nmood\tremark\r\n" + "".join(f"{x}\t{y}\r\n" for x, y in TEXTS),
        "".join(f"{y}\t{x}\n" for x, y in TEXTS),
        "id;body;label\n" + "".join(f'{n};"""{y[1:]}";{x}\n' for n, (x, y) in enumerate(TEXTS)),
        "".join(json.dumps({"text": y, "label": x}) + "\n" for x, y in TEXTS),
    ],
)
def test_text_is_found_in_any_layout(tmp_path, data):
    assert "32 samples to train on, and 8 to test on" in init(tmp_path, data)
    parts = [(tmp_path / "new" / f"{x}-split.tsv").read_text() for x in ("train", "test")]
    assert sorted("".join(parts).splitlines()) == sorted(map("\t".join, TEXTS))


def test_columns_are_typed_and_odd_names_stay_text(tmp_path):
    rng = random.Random(0)
    rows = [(n, rng.randrange(9), rng.randrange(30, 200), rng.choice("ab")) for n in range(400)]
    data = 'row;shop_id;"area: m² $x";true;price\n' + "".join(
        f"{n};{shop};{area},5;{kind};{area * 1000 + 200000}\n" for n, shop, area, kind in rows
    )
    assert "skip: 'row'" in init(tmp_path, data)
    assert [(x["type"], x["column"]) for x in slots(tmp_path).values() if "column" in x] == [
        ("number", ["area: m² $x"]),
        ("category", ["shop_id", "true"]),
        ("target", "price"),
    ]
    assert last_test(tmp_path, 10)["rmse"] < 10_000  # A fifth of the deviation


@pytest.mark.parametrize(
    "line",
    [
        lambda n: f"{n % 2} {1 + n % 2}:1 5:0.5",
        lambda n: f"__label__{n % 2} __label__all word{n % 2}",
        lambda n: f"{n % 2},{n % 7 / 2},{'ab'[n % 2]}",
        lambda n: json.dumps({"size": n % 2 + 0.5, "kind": n % 3, "y": n % 2}),
    ],
)
def test_other_formats_train_as_written(tmp_path, line):
    init(tmp_path, "".join(f"{line(n)}\n" for n in range(200)))
    assert last_test(tmp_path, 20)["cost"] < last_test(tmp_path, 1)["cost"] / 2


def test_nothing_is_overwritten_and_a_failure_leaves_nothing(tmp_path):
    numbers = "x,label\n" + "".join(f"{n * 3},{n % 2}\n" for n in range(30))
    assert "data.txt, line 32, column 'x'" in init(tmp_path, numbers + "12 kg,1\n", status=1)
    assert "no column 'lable'" in init(tmp_path, numbers, "--label=lable", status=1)
    assert not (tmp_path / "new").exists()
    (tmp_path / "new").mkdir()
    (tmp_path / "new/test-split.csv").write_text("mine")
    assert "overwrites nothing" in init(tmp_path, numbers, status=1)
    assert [x.read_text() for x in (tmp_path / "new").iterdir()] == ["mine"]


def check(project, *flags, status=0):
    args = "check", "--config=config.py", "--json", *flags
    output = run_command(project.folder, *args, status=status)
    return json.loads(output[output.index("{") :])


def test_check_describes_the_model_and_the_data(project):
    report = check(project, "--samples=10")
    out = next(layer for layer in report["layers"] if layer["name"] == "out")
    assert out["parameters"] == {"_out.w0": [3, 2], "_out.wbias": [1, 2]}
    assert report["slots"][0] == {"name": "x", "type": "dense_vector(3)", "feeds": ["out"]}
    assert (report["parameters"], report["memory"]["model_bytes"]) == (8, 64)
    train = report["data"]["train"]
    assert train["samples"] == 10
    assert train["slots"]["label"]["commonest"] == {"0": 0.5, "1": 0.5}
    assert (train["slots"]["x"]["values"]["min"], train["slots"]["x"]["values"]["max"]) == (-3, 2)
    assert not (project.folder / "output").exists()


def test_check_finds_problems(project):
    project.edit("reader.py", 'i % 3, 1 - i % 5], "label": i % 2', '1000 * i, 1], "label": 0')
    warnings = "\n".join(check(project)["warnings"])
    for words in ("numbers reach 21000", "is the file sorted", "100% of the test samples"):
        assert words in warnings
    project.edit("reader.py", '"label": 0', '"label": i // 10')
    (error,) = check(project, status=1)["errors"]
    assert error.startswith("22, sample 21, slot 'label'")


@pytest.mark.parametrize(
    ("opening", "row", "read"),
    [
        ("id,body,label\n", '{0},"{2}\n!",{1}\n', "{} !"),
        ("My data;;\r\nid;label;body\r\n", "{0};{1};{2}!\r\n", "{}!"),
        ("body\tmood\n", '"{2}!\t{1}\n', '"{}!'),
        ("", '{{"id": {0}, "body": "{2}!", "label": "{1}"}}\n', "{}!"),
    ],
)
def test_a_text_model_predicts_from_the_kind_of_file_that_init_read(tmp_path, opening, row, read):
    texts = [text.strip('"') for _, text in TEXTS]
    rows = [row.format(n, TEXTS[n][0], text) for n, text in enumerate(texts)]
    init(tmp_path, opening + "".join(rows))
    last_test(tmp_path, 1)

    def predicted(data):
        (tmp_path / "in").write_text(data)
        return run_command(tmp_path, "predict", "--model=new/output/model/best", "in").splitlines()

    plain = "".join(f"{read.format(text)}\n" for text in texts)
    wanted = predicted(plain)
    assert len(wanted) == len(texts)
    assert predicted(opening + "".join(rows)) == predicted(f"body\n{plain}") == wanted
    assert len(predicted("body\n")) == 1


def test_a_model_of_json_lines_tells_slots_from_columns(tmp_path):
    rows = ({"a": n % 7, "b": n % 5, "label": int(n % 7 > 3)} for n in range(60))
    init(tmp_path, "".join(f"{json.dumps(row)}\n" for row in rows))
    last_test(tmp_path, 1)

    def predicted(line):
        (tmp_path / "in").write_text(line)
        return run_command(tmp_path, "predict", "--model=new/output/model/best", "in")

    means = predicted('{"a": null, "b": null, "numbers": [5, 5]}')
    assert predicted('{"numbers": [0, 0]}') == means != predicted('{"numbers": [5, 5]}')


def test_init_gives_its_summary_as_json(tmp_path):
    data = "body\tlabel\n" + "".join(f"{y}\t{x}\n" for x, y in TEXTS) + "no answer here\t\n"
    summary = json.loads(init(tmp_path, data, "--json"))
    assert summary["columns"] == {"label": ["label"], "text": ["body"]}
    assert summary["classes"] == ["no", "yes"]
    assert summary["samples"] == {"train": 32, "test": 8, "unlabelled": 1}
    assert {x.name for x in (tmp_path / "new").iterdir()} == set(summary["files"].values())

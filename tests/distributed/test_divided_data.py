"""A shuffled file list that is sharded over the ranks."""

import re

import pytest

from tests.command import run_command
from tests.distributed import models
from tests.scratch_project import Project

FILES = ["0+3", "100+0", "200+17", "300+9", "400+0"]
"""The second rank gets no sample at all."""
NUMBERS = [*range(3), *range(200, 217), *range(300, 309)]


def printed_batches(log):
    listings = re.findall(r"layer=number value:\n([\d\n]*)", log)
    return [list(map(int, listing.split())) for listing in listings]


@pytest.mark.parametrize("pool", [-1, 8])
def test_each_rank_reads_only_its_files_and_each_sample_is_used_once(pool, three, tmp_path):
    body = "print_layer(number)\nclassify(x, pooling_layer(embedding_layer(words, 2)))"
    models.write(tmp_path, body, train=FILES, test=None, shuffle=True, pool=pool)
    with (tmp_path / "reader.py").open("a") as provider:
        provider.write(
            "\nread = samples\n"
            "def samples(entry):\n"
            "    open(f'{entry} by {os.environ[\"PMI_RANK\"]}', 'w').close()\n"
            "    return read(entry)\n"
        )
    batches = printed_batches(models.train(three.run, tmp_path, "out"))

    assert list(map(len, batches)) == [7, 7, 7, 7, 1] * 2
    first, second = ([x for batch in each for x in batch] for each in (batches[:5], batches[5:]))
    assert sorted(first) == sorted(second) == NUMBERS
    assert first != second
    readings = sorted(path.name for path in tmp_path.glob("* by *"))
    assert readings == [f"{entry} by {at % 3}" for at, entry in enumerate(FILES)]


def test_the_model_is_one_machines_on_the_same_batches(three, tmp_path):
    body = """
print_layer(number)
tokens = dropout_layer(embedding_layer(words, 4), 0.3)
classify(batch_norm_layer(fc_layer(x, 3)), pooling_layer(tokens))"""
    models.write(tmp_path, body, train=FILES, test=None, shuffle=True)
    flags = "--num_passes=1", "--shard_tables=all"
    together = models.train(three.run, tmp_path, "together", *flags)

    in_order = [f"{x}+1" for batch in printed_batches(together) for x in batch]
    models.write(tmp_path, body, train=in_order, test=None)
    alone = models.train(run_command, tmp_path, "alone", *flags)
    models.assert_same_text(models.results(together), models.results(alone))
    models.assert_same_model(tmp_path / "together/latest", tmp_path / "alone/latest")


TEACHING = """
read = samples
def samples(entry):
    import paddlish, tempfile
    with tempfile.TemporaryDirectory() as out:
        saved = paddlish.train("teacher/config.py", save_dir=out, num_passes=1, local={}).latest
        paddlish.load(saved, config="teacher/config.py").predict([[[1, 0, 1]]])
    return read(entry)
"""


def test_each_ranks_provider_may_train_a_teacher_on_its_own(three, tmp_path):
    (tmp_path / "teacher").mkdir()
    teacher = Project(tmp_path / "teacher")
    teacher.edit("config.py", '"reader"', '"teacher.reader"')
    models.write(tmp_path, "classify(x)", train=FILES, test=None, shuffle=True)
    provider = (tmp_path / "reader.py").read_text()
    models.train(three.run, tmp_path, "alone")
    (tmp_path / "reader.py").write_text(provider + TEACHING.format(True))
    models.train(three.run, tmp_path, "taught")
    assert teacher.files("../taught/latest") == teacher.files("../alone/latest")

    (tmp_path / "reader.py").write_text(provider + TEACHING.format(False))
    log = three.run(tmp_path, "train", "--config=config.py", status=1)
    assert "inside a cluster's job cannot have --local=false" in log

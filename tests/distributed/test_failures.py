"""Whatever goes wrong on one rank ends all of them, with one message."""

import json
import os
import signal
import sys
import time

import pytest

from tests.command import run_command
from tests.distributed import models, ranks

BODY = "classify(dropout_layer(fc_layer(x, 4), 0.2), embedding_layer(item, 4))"
OVERFLOWING = "classify(slope_intercept_layer(x, slope=10), embedding_layer(item, 4))"
FILES = ["0+9", "100+5", "200+11"]
RANK = 'os.environ.get("PMI_RANK")'
TRAIN = "train", "--config=config.py", "--shard_tables=all", "--dot_period=0", "--num_passes=2"


def write(folder, hook="", body=BODY, **options):
    """`hook` runs in the provider before each sample, with its `number` and the `rank`."""
    models.write(folder, body, **options)
    with (folder / "reader.py").open("a") as provider:
        provider.write(
            "\nimport signal, time\nread = samples\ndef samples(entry):\n"
            f"    for sample in read(entry):\n        number, rank = sample['number'], {RANK}\n"
            f"        {hook}\n        yield sample\n"
        )


def errors(log):
    return [line for line in log.splitlines() if line.startswith("Error")]


def mpiexec(folder, *args, count=2, **options):
    return ranks.start(folder, "mpiexec", "-n", str(count), "paddlish", *args, **options)


def in_folders_a_and_b(folder, *flags):
    """A rank in each, as on two hosts that share no files."""
    job = "paddlish", *TRAIN, "--local=false", *flags
    a, b = (["-n", "1", "-wdir", folder / name, *job] for name in "ab")
    return ranks.start(folder, "mpiexec", *a, ":", *b)


def test_an_error_of_all_ranks_is_reported_once(three, tmp_path):
    models.write(tmp_path, "classify(fc_layer(x, -1))")
    log = three.run(tmp_path, *TRAIN, status=1)
    assert log.startswith("Error: rank 0 on ")
    assert "config.py:" in log
    assert log.count("\n") == 1


def test_one_ranks_bad_test_sample_does_not_cost_the_training(three, tmp_path):
    write(tmp_path, "if number == 905 and rank == '2': sample['label'] = 7")
    (error,) = errors(three.run(tmp_path, *TRAIN, "--save_dir=out", status=1))
    assert error.startswith("Error: rank 2 on ")
    assert "900+9, sample 6, slot 'label'" in error
    run_command(tmp_path, *TRAIN, "--save_dir=alone", "--num_passes=1")
    models.assert_same_model(tmp_path / "out/latest", tmp_path / "alone/latest")


def test_a_nan_on_one_rank_gets_one_machines_diagnosis(three, tmp_path):
    write(tmp_path, "if number == 13: sample['x'][0] = 3e38", OVERFLOWING)
    (expected,) = errors(run_command(tmp_path, *TRAIN, status=1))
    assert "0+22, sample 14" in expected
    (error,) = errors(three.run(tmp_path, *TRAIN, status=1))
    assert error.endswith(expected.removeprefix("Error: "))


def test_ranks_that_read_different_samples_are_refused(three, tmp_path):
    write(tmp_path, "if rank == '1': sample['x'][0] += 1")
    (error,) = errors(three.run(tmp_path, *TRAIN, status=1))
    assert error.startswith("Error: rank 1 on ")
    assert "its batches differ from those of rank 0, from 0+22, sample 1" in error


def test_a_list_that_differs_between_ranks_is_not_divided(three, tmp_path):
    models.write(tmp_path, BODY, train=f"sorted({FILES}, reverse={RANK} == '2')", shuffle=True)
    config = tmp_path / "config.py"
    config.write_text(f"import os\n{config.read_text()}")
    (error,) = errors(three.run(tmp_path, *TRAIN, status=1))
    assert error.startswith("Error: rank 2 on ")
    assert "entry 1 of its file list is '200+11', but '0+9' on rank 0" in error


def test_hosts_with_their_own_data_under_the_same_names_are_refused(tmp_path):
    for name, text in ("a", "12"), ("b", "345"):
        (tmp_path / name).mkdir()
        write(tmp_path / name, train=FILES, shuffle=True)
        (tmp_path / name / FILES[1]).write_text(text)
    status, log = ranks.finish(in_folders_a_and_b(tmp_path, "--job=time"))
    (error,) = errors(log)
    assert status == 1
    assert "100+5 has 3 bytes here, but 2 on rank 0" in error


def test_ranks_with_different_models_are_refused(three, tmp_path):
    models.write(tmp_path, f"import os\nclassify(fc_layer(x, 4 + ({RANK} == '2')))")
    (error,) = errors(three.run(tmp_path, *TRAIN, status=1))
    assert error.startswith("Error: rank 2 on ")
    assert "its model differs from that of rank 0: layer '__fc_layer_0__': size was 4" in error
    assert not (tmp_path / "output").exists()


def test_ranks_with_different_precisions_are_refused(three, tmp_path):
    precision = f"'bfloat16' if {RANK} == '2' else 'float32'"
    models.write(tmp_path, f"import os\nsettings(7, precision={precision})\nclassify(x)")
    (error,) = errors(three.run(tmp_path, *TRAIN, status=1))
    assert error.startswith("Error: rank 2 on ")
    assert "precision was float32, and is now bfloat16" in error


def test_ranks_with_different_initial_values_are_refused(three, tmp_path):
    attribute = f"ParamAttr(initial_value=[[int({RANK}), 1]] * 6)"
    models.write(tmp_path, f"import os\nclassify(fc_layer(x, 2, param_attr={attribute}))")
    (error,) = errors(three.run(tmp_path, *TRAIN, status=1))
    assert "parameter '___fc_layer_0__.w0' starts from other values than on rank 0" in error


def test_ranks_put_a_set_in_the_same_order(tmp_path):
    write(tmp_path, "sample['item'] = list(set(map(str, range(300)))).index('7')")
    status, log = ranks.finish(mpiexec(tmp_path, *TRAIN, "--local=false"))
    assert status == 0, log


def test_a_save_dir_that_is_not_shared_is_refused(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        write(tmp_path / name)
    status, log = ranks.finish(in_folders_a_and_b(tmp_path))
    (error,) = errors(log)
    assert status == 1
    assert f"{tmp_path}/b/output/model is not the folder that rank 0 saves in" in error


def test_a_flag_file_that_one_host_lacks_is_named(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    (tmp_path / "a/flags").write_text("--rank_timeout=0")
    status, log = ranks.finish(in_folders_a_and_b(tmp_path, "--flagfile=flags"))
    (error,) = errors(log)
    assert status != 0
    assert error.startswith("Error: rank 1 on ")
    assert "cannot read the flag file flags" in error


def test_tasks_of_other_commands_each_report_their_own_mistakes(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "3")
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    assert "did you mean --model?" in run_command(tmp_path, "predict", "--modl=x", status=2)


def test_several_ranks_need_local_false(tmp_path):
    write(tmp_path)
    status, log = ranks.finish(mpiexec(tmp_path, *TRAIN))
    (error,) = errors(log)
    assert status == 2
    assert "add --local=false" in error
    assert not (tmp_path / "output").exists()


@pytest.mark.parametrize(
    "variables", ["OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE", "SLURM_PROCID SLURM_STEP_NUM_TASKS"]
)
def test_other_launchers_are_noticed_too(variables, project, monkeypatch):
    for name, value in zip(variables.split(), "04", strict=True):
        monkeypatch.setenv(name, value)
    assert "one of 4 ranks" in project.run(status=2)


def test_a_command_typed_in_slurms_shell_is_not_a_rank(project, monkeypatch):
    for name, value in {"PROCID": "0", "STEP_NUM_TASKS": "4", "PTY_PORT": "1"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.setattr(os, "ctermid", lambda: project.folder / "terminal")
    assert "one of 4 ranks" in project.run(status=2)
    project.write("terminal", "")
    assert "Pass=0" in project.run()


def test_a_silent_rank_ends_the_job(tmp_path):
    write(tmp_path, "if rank == '1': os.kill(os.getpid(), signal.SIGSTOP)")
    job = mpiexec(tmp_path, *TRAIN, "--local=false", "--rank_timeout=3")
    status, log = ranks.finish(job)
    (error,) = errors(log)
    assert status != 0
    assert "rank 1 has not answered for 3 seconds" in error


def test_a_killed_or_stopped_job_goes_on_to_the_same_bytes(tmp_path):
    """Each file makes a rank send itself a signal in the first test that it finds the file at."""
    hook = (
        "for name in ['SIGKILL', 'SIGTERM'] * (number == 900 and rank == '1'):\n"
        "            if os.path.exists(name) and os.path.exists(open(name).read()):\n"
        "                os.rename(name, name + ' sent')\n"
        "                os.utime(name + ' sent')\n"
        "                os.kill(os.getpid(), getattr(signal, name))"
    )
    write(tmp_path, hook, train=FILES, shuffle=True)
    flags = *TRAIN, "--num_passes=4", "--saving_period_by_batches=3"

    def run(*args):
        command = "paddlish", "cluster", "--hosts=localhost:2", *args
        return ranks.finish(ranks.start(tmp_path, *command))

    assert run("--", *flags, "--save_dir=unbroken")[0] == 0
    (tmp_path / "SIGKILL").write_text("out/pass-00001-001")
    (tmp_path / "SIGTERM").write_text("out/pass-00002")
    status, log = run("--max_restarts=1", "--", *flags, "--save_dir=out")
    assert status == 143, log
    assert "restart 1 of 1" in log
    assert "Resuming from out/pass-00001-001" in log
    assert log.count("Stopping on SIGTERM") == log.count("Interrupted.") == 1
    restarted = next(line for line in log.splitlines() if "restart 1 of 1" in line)
    noticed = time.mktime(time.strptime(restarted[1:18], "%Y%m%d %H:%M:%S"))
    assert noticed - (tmp_path / "SIGKILL sent").stat().st_mtime < 30

    assert run("--", *flags, "--save_dir=out", "--resume")[0] == 0
    assert models.files(tmp_path / "out/latest") == models.files(tmp_path / "unbroken/latest")
    logs = [(tmp_path / name / "metrics.jsonl").read_text() for name in ("out", "unbroken")]
    costs = [[json.loads(line)["cost"] for line in text.splitlines()] for text in logs]
    assert costs[0] == pytest.approx(costs[1], rel=1e-12)


def test_a_restart_finds_the_model_in_the_jobs_own_save_dir(tmp_path):
    hook = (
        "if number == 900 and rank == '0' and os.path.exists('kill'):\n"
        "            os.remove('kill')\n"
        "            os.kill(os.getpid(), signal.SIGKILL)"
    )
    write(tmp_path, hook)
    run_command(tmp_path, *TRAIN, "--save_dir=out")
    earlier = models.files(tmp_path / "out/latest")
    (tmp_path / "kill").touch()
    launcher = "paddlish", "cluster", "--hosts=localhost:2", "--max_restarts=1", "--"
    flags = "--save_dir=out", "--init_model_path=out/latest"
    status, log = ranks.finish(ranks.start(tmp_path, *launcher, *TRAIN, *flags))
    assert status == 0, log
    assert log.count("Warm start from the parameters of out/latest") == 2
    assert models.files(tmp_path / "out/earlier-001/latest") == earlier


def test_ctrl_c_on_the_launcher_saves_without_waiting_for_a_provider(tmp_path):
    write(tmp_path, "if number == 900 and rank == '1': print('stuck', flush=True); time.sleep(999)")
    (tmp_path / "tokenize.py").write_text("raise SystemExit('a script of the project has run')")
    command = "paddlish", "cluster", "--hosts=localhost:2", "--", *TRAIN, "--save_dir=out"
    job = ranks.start(tmp_path, *command)
    assert any("stuck" in line for line in job.stdout)
    job.send_signal(signal.SIGINT)
    status, log = ranks.finish(job)
    assert status == 130, log
    assert "Stopping on SIGINT" in log
    assert os.readlink(tmp_path / "out/latest") == "pass-00000"


def test_sigusr2_stops_the_ranks_and_spares_their_workers(tmp_path):
    both = "[os.kill(x, signal.SIGUSR2) for x in (os.getpid(), os.getppid())]"
    write(tmp_path, f"if number == 900 and rank == '1': {both}")
    flags = "--local=false", "--data_workers=1", "--save_dir=out"
    status, log = ranks.finish(mpiexec(tmp_path, *TRAIN, *flags))
    assert status == 143, log
    assert os.readlink(tmp_path / "out/latest") == "pass-00000"


def test_one_machine_never_imports_mpi(project):
    process = project.start(python_flags=["-X", "importtime"])
    imports = process.communicate()[1]
    assert process.returncode == 0
    assert "mpi4py" not in imports


def test_a_missing_extra_is_named(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert "pip install 'paddlish[cluster]'" in project.run("--local=false", status=1)

"""`--use_gpu` as a user meets it: its flags, its errors, and models that change devices."""

import json
import subprocess
import sys

import numpy as np
import pytest

import paddlish
from paddlish.errors import DeviceError, ResourceError
from paddlish.runtime.cuda import simulator as simulated
from tests.command import logged_metrics, run_command, working_in
from tests.gpu.devices import has_real_gpu
from tests.providers import unknown_labels

GPU = "--use_gpu=true"
AVERAGED = "--config_args=average=1"


def all_close(a, b):
    return len(a) == len(b) > 0 and all(
        x == pytest.approx(y, rel=1e-4) for x, y in zip(a, b, strict=True)
    )


def test_training_logs_and_saves_what_the_cpu_does(project, any_gpu):
    flags = AVERAGED, "--num_passes=2", "--log_period=4", "--show_parameter_stats_period=3"
    project.edit("config.py", "batch_size=4,", "batch_size=4, learning_method=AdaGradOptimizer(),")
    on_cpu, on_gpu = project.run(*flags), project.run(*flags, GPU, "--save_dir=gpu")
    assert "Using GPU 0, " in on_gpu
    assert all_close(
        logged_metrics(on_gpu, "Batch=|Test samples=|avg_abs_val"),
        logged_metrics(on_cpu, "Batch=|Test samples=|avg_abs_val"),
    )
    assert all_close(project.values("gpu/pass-00001"), project.values("out/pass-00001"))


def test_a_run_resumes_exactly_on_the_gpu_and_closely_across_devices(project, any_gpu):
    project.edit("config.py", "batch_size=4,", "batch_size=4, learning_method=AdamOptimizer(),")
    project.run(AVERAGED, GPU, "--num_passes=3", "--save_dir=uninterrupted")
    for folder, use_gpu_by_pass in {"gpu": (1, 1, 1), "mixed": (0, 1, 0)}.items():
        for passes, use_gpu in enumerate(use_gpu_by_pass, 1):
            flags = f"--use_gpu={use_gpu}", f"--num_passes={passes}", f"--save_dir={folder}"
            project.run(AVERAGED, "--resume", *flags)
    assert project.files("gpu/pass-00002") == project.files("uninterrupted/pass-00002")
    assert all_close(project.values("mixed/pass-00002"), project.values("uninterrupted/pass-00002"))


def test_each_saved_pass_is_tested_with_its_own_values(project, any_gpu):
    project.run("--num_passes=2")
    flags = "--job=test", "--num_passes=2", "--test_pass=0"
    on_gpu = logged_metrics(project.run(*flags, GPU))
    assert on_gpu[0] != on_gpu[1]
    assert all_close(on_gpu, logged_metrics(project.run(*flags)))


@pytest.mark.parametrize(("job", "shown"), [("time", "out"), ("checkgrad", "_out.w0")])
def test_other_jobs(project, any_gpu, job, shown):
    assert shown in project.run(f"--job={job}", "--test_period=2", GPU)


def test_prediction(project, any_gpu):
    project.run()
    samples = [{"x": [1.0, 2.0, i]} for i in range(5)]
    project.write("new.jsonl", "".join(json.dumps(sample) + "\n" for sample in samples))
    command = "predict", "--model=out/pass-00000", "--json", "new.jsonl"
    lines = run_command(project.folder, *command, GPU, "--log_device_placement").splitlines()
    assert any(line.endswith("Layer out: GPU 0") for line in lines)
    with working_in(project.folder):
        expected = paddlish.load("out/pass-00000").predict(samples)
        model = paddlish.load("out/pass-00000", use_gpu=True)
    assert all_close([json.loads(line) for line in lines if line.startswith("{")], expected)
    assert all_close(model.predict(samples[:2]) + model.predict(samples[2:]), expected)


def test_a_layer_can_stay_on_the_cpu(project, any_gpu):
    hidden = 'x = fc_layer(data_layer("x", 3), 4, name="kept", layer_attr=ExtraAttr(device=-1))'
    project.edit("config.py", 'x = data_layer("x", 3)', hidden)
    log = project.run(GPU, "--log_device_placement", "--save_dir=gpu")
    for line in (
        "Layer kept: CPU",
        "Layer out: GPU 0",
        "_kept.w0: CPU",
        "Parameter _out.w0: GPU 0",
    ):
        assert log.count(line) == 1
    assert all_close(logged_metrics(log), logged_metrics(project.run()))


def test_a_bad_id_gets_the_same_error(project, any_gpu):
    project.edit("reader.py", '"label": i % 2}', '"label": 7 if i == 13 else i % 2}')
    on_cpu, on_gpu = project.run(status=1), project.run(GPU, status=1)
    assert on_gpu.splitlines()[-1] == on_cpu.splitlines()[-1]
    assert "7" in on_gpu.splitlines()[-1]


def test_flags_that_need_the_gpu_are_named_without_it(project):
    assert "no effect on paddlish's train job: --gpu_id" in project.run("--gpu_id=-1")
    assert "--gpu_id must be at least 0" in project.run(GPU, "--gpu_id=-1", status=2)


def test_more_trainers_are_said_to_be_one(project, any_gpu):
    assert "--trainer_count=3 is taken as 1" in project.run(GPU, "--trainer_count=3")
    assert "taken as" not in project.run(GPU, "--trainer_count=1", "--save_dir=other")


@pytest.mark.skipif(has_real_gpu(), reason="this machine has a GPU")
def test_what_is_missing_is_said_unless_placement_is_soft(project, monkeypatch):
    monkeypatch.delenv("NUMBA_ENABLE_CUDASIM", raising=False)
    log = project.run(GPU, status=1)
    assert "--use_gpu=true, but NVIDIA's driver" in log
    assert not (project.folder / "out").exists()
    log = project.run(GPU, "--allow_soft_placement")
    assert "Running on the CPU, since NVIDIA's driver" in log
    assert project.models() == ["pass-00000"]
    with working_in(project.folder), pytest.raises(DeviceError, match="driver"):
        paddlish.load("out/pass-00000", use_gpu=True)


def test_a_missing_package_is_named(project, monkeypatch):
    monkeypatch.delenv("NUMBA_ENABLE_CUDASIM", raising=False)
    monkeypatch.setitem(sys.modules, "nvmath", None)
    assert "nvmath-python is missing; install it with `pip" in project.run(GPU, status=1)


def test_a_package_that_fails_on_import_is_named(project, monkeypatch):
    monkeypatch.delenv("NUMBA_ENABLE_CUDASIM", raising=False)
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    assert "cuda.bindings.driver fails on import (" in project.run(GPU, status=1)
    assert "Running on the CPU" in project.run(GPU, "--allow_soft_placement")


def test_a_gpu_that_is_not_there(project, simulator, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    log = project.run(GPU, "--gpu_id=1", status=1)
    assert "there is no GPU 1, as CUDA sees 1 with CUDA_VISIBLE_DEVICES='3'" in log


@pytest.mark.parametrize("growth", ["true", "false"])
def test_running_out_of_memory_names_the_layer_and_keeps_the_checkpoint(project, simulator, growth):
    wide = 'x = fc_layer(data_layer("x", 3), 1000, name="wide")'
    project.edit("config.py", 'x = data_layer("x", 3)', wide)
    project.edit("config.py", "batch_size=4", "batch_size=3000")
    project.run()
    saved = project.files("out/pass-00000")
    project.edit("reader.py", "range(int(count))", "range(3000)")
    flags = "--init_model_path=out/pass-00000", "--start_pass=1", "--num_passes=2"
    fraction = (20 << 20) / simulated.MEMORY
    log = project.run(
        GPU, *flags, f"--gpu_memory_fraction={fraction}", f"--allow_growth={growth}", status=1
    )
    assert "GPU 0 is out of memory: layer 'wide', for 3,000 rows, needs" in log
    assert "(12,000,256 bytes)" in log
    assert project.files("out/pass-00000") == saved


def test_a_model_predicts_again_after_running_out_of_memory(project, simulator):
    wide = 'x = fc_layer(data_layer("x", 3), 1000, name="wide")'
    project.edit("config.py", 'x = data_layer("x", 3)', wide)
    project.run()
    samples = [{"x": [1.0, 2.0, i % 7]} for i in range(5000)]
    with working_in(project.folder):
        expected = paddlish.load("out/pass-00000").predict(samples[:3])
        fraction = (20 << 20) / simulated.MEMORY
        model = paddlish.load("out/pass-00000", use_gpu=True, gpu_memory_fraction=fraction)
    assert all_close(model.predict(samples[:2]), expected[:2])
    with pytest.raises(ResourceError, match="out of memory: layer 'wide'"):
        model.forward(samples)
    assert all_close(model.predict(samples[:3]), expected)


def test_reserved_memory_gives_the_same_bytes(project, any_gpu):
    project.run(GPU)
    project.run(GPU, "--allow_growth=false", "--gpu_memory_fraction=0.02", "--save_dir=reserved")
    assert np.array_equal(project.values("reserved/pass-00000"), project.values("out/pass-00000"))


def test_a_job_on_the_cpu_imports_nothing_of_the_gpu(project):
    process = project.start(python_flags=["-X", "importtime"])
    imported = [line.rpartition("|")[2].strip() for line in process.communicate()[1].splitlines()]
    assert process.returncode == 0
    assert "paddlish.runtime.executor" in imported
    assert [
        x for x in imported if x.startswith(("paddlish.runtime.cuda", "numba.cuda", "nvmath"))
    ] == []


def test_one_module_imports_numba_cuda():
    pattern = r"import.*\bnumba\.cuda|from numba\.cuda|from numba import.*\bcuda\b"
    command = ["grep", "-rlE", "--include=*.py", pattern, *paddlish.__path__]
    (path,) = subprocess.check_output(command, text=True).split()
    assert path.endswith("numba_cuda.py")


@pytest.mark.parametrize("case", unknown_labels.CASES)
def test_labels_that_training_lacks_count_as_on_the_cpu(tmp_path, any_gpu, case):
    unknown_labels.write(tmp_path, case)
    run_command(tmp_path, *unknown_labels.TRAIN, "--num_passes=1")
    test = "train", "--job=test", "--init_model_path=out/latest"
    on_cpu, on_gpu = run_command(tmp_path, *test), run_command(tmp_path, *test, GPU)
    assert all_close(logged_metrics(on_gpu), logged_metrics(on_cpu))

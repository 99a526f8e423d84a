"""What the host asks of the driver: how often it waits, what it copies, and what it replays."""

import inspect
import re
from collections import Counter
from functools import partial

import numpy as np
import pytest

from paddlish.errors import DataError, DeviceError, ResourceError
from paddlish.kernels.cpu import elementwise
from paddlish.runtime.buffers import Buffer, Extent, View
from paddlish.runtime.cuda import driver as drivers
from paddlish.runtime.cuda import lowering, stream
from paddlish.runtime.cuda.allocator import Allocator
from paddlish.runtime.cuda.driver import binding
from paddlish.runtime.cuda.executor import CudaExecutor
from paddlish.runtime.cuda.launch_queue import THREAD_LOCAL_CAPTURE
from paddlish.runtime.cuda.simulator import MEMORY, SimulatedDevice, SimulatedDriver
from paddlish.runtime.options import EngineOptions, GpuOptions, Tuning
from paddlish.runtime.tape import Tape
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from paddlish.training.nan_check import DivergenceError
from tests.gpu import zoo
from tests.gpu.devices import GpuTrial, any_driver, saved
from tests.harness import Trial


class CountingDriver(SimulatedDriver):
    """Counts the calls of each function, and keeps their arguments."""

    def __init__(self):
        self.counts, self.calls = Counter(), []
        super().__init__(0)

    def _dispatch(self, function, *arguments):
        name = getattr(function, "__name__", "gemm")
        self.counts[name] += 1
        self.calls.append((name, arguments))
        return super()._dispatch(function, *arguments)

    def during(self, action):
        self.counts, self.calls = Counter(), []
        action()
        return self.counts.copy()


def text(words, label):
    settings(batch_size=2, learning_rate=0.1, learning_method=AdamOptimizer())
    pooled = pooling_layer(embedding_layer(words, 3, name="table"), AvgPooling())
    return classification_cost(fc_layer(pooled, 2, act=SoftmaxActivation()), label)


TEXT = {"words": integer_value_sequence(50), "label": integer_value(2)}


def ragged(trial, count):
    return trial.batches(*(trial.samples([3 + i % 3, 4], i) for i in range(count)))


def on_the_cpu(build, inputs, train, **options):
    with Trial(build, inputs, **options) as trial:
        train(trial, learner := trial.learner())
        return saved(learner, trial)


def assert_close(found, expected):
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-9, err_msg=name)


def test_steps_wait_for_nothing_and_ragged_batches_replay_a_graph():
    driver, warm_up = CountingDriver(), stream.SLOTS * 4

    def train(trial, learner):
        for count in (warm_up, 3, 6):
            counts.append(driver.during(lambda n=count: learner.train(ragged(trial, n))))

    counts = []
    with GpuTrial(text, TEXT, driver=driver) as trial:
        train(trial, learner := trial.learner())
        found = saved(learner, trial)
    three, six = counts[1:]
    each = ("cuMemcpyHtoDAsync", "cuGraphLaunch", "cuEventSynchronize", "cuStreamWaitEvent")
    assert six - three == Counter({**dict.fromkeys(each, 3), "cuEventRecord": 6})
    assert six["cuLaunchKernel"] == six["gemm"] == 0
    assert_close(found, on_the_cpu(text, TEXT, train))


def test_launches_of_one_kernel_are_merged():
    model, launches = zoo.MODELS["many_tables"], []
    for names in ("abcd", "abcde"):
        inputs, driver = {name: model.inputs[name] for name in names}, CountingDriver()
        with GpuTrial(model.build, inputs, driver=driver, **model.options) as trial:
            learner, batch = trial.learner(), trial.batches(trial.samples([1, 1]))
            learner.train(batch)
            launches.append(driver.during(partial(learner.train, batch))["cuLaunchKernel"])
    assert launches[1] - launches[0] <= 1


@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [
        (stream, "COMMANDS", 3),
        (stream, "INITIAL_DATA_CAPACITY", 128),
        (stream, "GRAPHS", 1),
        (lowering, "SNAPSHOTS", 2),
    ],
)
def test_every_limit_can_be_reached(monkeypatch, module, limit, value):
    def train(trial, learner):
        learner.train(ragged(trial, 5))

    monkeypatch.setattr(module, limit, value)
    with GpuTrial(text, TEXT) as trial:
        train(trial, learner := trial.learner())
        assert_close(saved(learner, trial), on_the_cpu(text, TEXT, train))


def squares(x, id):
    settings(batch_size=2, learning_rate=0.01, learning_method=AdamOptimizer())
    hidden = fc_layer([x, embedding_layer(id, 4)], 3, act=LinearActivation())
    return sum_cost(fc_layer(hidden, 3, act=SquareActivation(), name="square"))


def test_divergence_names_its_batch_and_no_later_update_lands():
    inputs, outcomes = {"x": dense_vector(2), "id": integer_value(5)}, []
    good, bad = [[[1, 2], 0], [[0, 1], 3]], [[[1, 1], 1], [[3, -1e30], 2]]
    for make in (Trial, GpuTrial):
        with make(squares, inputs, dtype=np.float32, tuning=Tuning(always_lazy=True)) as trial:
            learner = trial.learner()
            with pytest.raises(DivergenceError) as caught:
                learner.train(trial.batches(good, good, bad, *[good] * 6))
            outcomes.append((str(caught.value), saved(learner, trial), learner.state()["clock"]))
    (message, values, clock), (found_message, found, found_clock) = outcomes
    assert "batch 3" in message
    assert found_message == message
    assert list(found_clock) == list(clock)
    for name, expected in values.items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-4)


def test_a_kernel_on_the_gpu_names_the_sample_that_it_refuses():
    def build(x, text):
        return ctc_layer(fc_layer(x, 3, act=SoftmaxActivation()), text, size=3)

    inputs, messages = {"x": dense_vector_sequence(1), "text": integer_value_sequence(2)}, []
    for make in (Trial, GpuTrial):
        with make(build, inputs) as trial:
            good = [[[[1.0], [2.0]], [0]], [[[1.0], [2.0]], [1]]]
            batches = trial.batches(good, good, good)
            batches.samples.columns["text"].values[3] = 2  # The blank.
            with pytest.raises(DataError, match="sample 4: ctc_layer") as caught:
                trial.learner().train(batches)
            messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_a_table_on_the_cpu_never_reaches_the_gpu():
    def build(words, label):
        settings(batch_size=2, learning_rate=0.1, learning_method=AdaGradOptimizer())
        rows = embedding_layer(words, 8, layer_attr=ExtraAttr(device=-1))
        return classification_cost(fc_layer(pooling_layer(rows), 2, act=SoftmaxActivation()), label)

    def train(trial, learner):
        learner.train(ragged(trial, 3))

    inputs, driver = {**TEXT, "words": integer_value_sequence(100_000)}, CountingDriver()
    with GpuTrial(build, inputs, driver=driver) as trial:
        driver.calls.clear()
        train(trial, learner := trial.learner())
        assert_close(saved(learner, trial), on_the_cpu(build, inputs, train))
    assert sum(given[1] for name, given in driver.calls if name == "cuMemAlloc") < 100_000


def test_a_host_callback_reads_and_writes_its_views():
    weights, out, seen = np.arange(6.0).reshape(2, 3), np.zeros((2, 3)), []
    tape, between = Tape(parameters={"w": weights}), Buffer(Extent(2), 3, weights.dtype).view()

    def double(columns):
        seen.append(columns.copy())
        columns *= 2

    tape.call(elementwise.copy, between, weights, False)
    tape.call_host(double, between.columns(1, 1))
    tape.call_host(double, View.of(weights))
    tape.call(elementwise.copy, between, weights, True)
    tape.call(elementwise.copy, out, between, False)
    with CudaExecutor(EngineOptions(), any_driver()) as executor:
        executor.link(tape).run()
    assert seen[0].tolist() == [[1], [4]]
    assert out.tolist() == [[0, 4, 6], [9, 16, 15]]


def test_an_array_may_change_as_soon_as_it_is_uploaded():
    numbers, found = np.arange(4.0), np.zeros(4)
    with CudaExecutor(EngineOptions(), any_driver()) as executor:
        address = executor.memory.allocate(numbers.nbytes, "numbers", "")
        executor.memory.stream.upload(address, numbers)
        numbers[:] = -1
        executor.memory.stream.download(found, address)
    assert found.tolist() == [0, 1, 2, 3]


def test_a_batch_that_fits_only_without_spare_rows_is_allocated():
    weights, extent = np.ones((1, 1024)), Extent(1)
    tape = Tape(parameters={"w": weights})
    tape.call(elementwise.copy, Buffer(extent, 1024, weights.dtype).view(), weights, False)
    options = EngineOptions(gpu=GpuOptions(memory_fraction=(20 << 20) / MEMORY))
    with CudaExecutor(options, SimulatedDriver(0)) as executor:
        executor.link(tape)
        for rows, capacity in ((100, 150), (1200, 1200)):
            extent.descriptor[1] = rows
            extent.grow()
            assert extent.descriptor[2] == capacity


def test_closing_frees_everything():
    driver = CountingDriver()
    with GpuTrial(text, TEXT, driver=driver) as trial:
        trial.learner().train(ragged(trial, 3 * stream.SLOTS + 1))
    assert driver.counts["cuGraphInstantiate"]
    assert (driver.device.memory, driver.device.objects) == ({}, {})


def test_an_error_of_the_driver_is_reported():
    driver = SimulatedDriver(0)
    driver.device.cuLaunchKernel = lambda a, b, c, d, e, f, g, h, i, j, k: 700
    with GpuTrial(text, TEXT, driver=driver) as trial:
        learner = trial.learner()
        with pytest.raises(DeviceError, match="GPU 0 failed in cuLaunchKernel: status 700"):
            learner.train(ragged(trial, 2))


def test_the_arena_coalesces_freed_ranges():
    allocator = Allocator(
        SimulatedDriver(0), GpuOptions(allow_growth=False, memory_fraction=2**-22)
    )
    blocks = [allocator.allocate(200, "a block", "") for _ in range(4)]
    for at in (0, 2):
        allocator.free(blocks[at])
    with pytest.raises(ResourceError, match="a pair needs"):
        allocator.allocate(512, "a pair", "")
    allocator.free(blocks[1])
    assert allocator.allocate(768, "three", "") == blocks[0]


@pytest.mark.parametrize("name", [name for name in dir(SimulatedDevice) if name.startswith("cu")])
def test_the_simulator_takes_the_arguments_of_nvidias_function(name):
    prototype = re.search(r'"(CUresult|cublasStatus_t) \((.*)\)"', repr(binding(name)))
    c_types = prototype[2].split(", ")
    assert len(inspect.signature(getattr(SimulatedDevice(), name)).parameters) == len(c_types)
    assert not {"float", "double"} & set(c_types)  # Every argument is passed as a word.


def test_constants_are_nvidias():
    from cuda.bindings import driver as nvidia
    from nvmath.bindings.cublas import Operation

    attribute = nvidia.CUdevice_attribute
    pairs = [
        (drivers.OUT_OF_MEMORY, nvidia.CUresult.CUDA_ERROR_OUT_OF_MEMORY),
        (drivers.NO_DEVICE, nvidia.CUresult.CUDA_ERROR_NO_DEVICE),
        (drivers.MULTIPROCESSORS, attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
        (drivers.MAJOR, attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
        (drivers.MINOR, attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
        (stream.NON_BLOCKING, nvidia.CUstream_flags.CU_STREAM_NON_BLOCKING),
        (stream.DISABLE_TIMING, nvidia.CUevent_flags.CU_EVENT_DISABLE_TIMING),
        (THREAD_LOCAL_CAPTURE, nvidia.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
        (False, Operation.N),
        (True, Operation.T),
    ]
    assert [ours for ours, _ in pairs] == [int(theirs) for _, theirs in pairs]


def test_a_recurrence_of_few_samples_is_one_launch():
    def build(x):
        return sum_cost(lstmemory(fc_layer(x, 8)))

    driver, launches = CountingDriver(), {}
    with GpuTrial(build, {"x": dense_vector_sequence(1)}, driver=driver) as trial:
        learner = trial.learner()
        for lengths in ((2, 1), (5, 1), (2, 1, 1), (5, 1, 1)):
            batch = trial.batches(trial.samples(lengths))
            launches[lengths] = driver.during(partial(learner.train, batch))["cuLaunchKernel"]
    assert launches[2, 1] == launches[5, 1] < launches[2, 1, 1] < launches[5, 1, 1]

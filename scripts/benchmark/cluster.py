"""Measures cluster training on one machine, and projects it to more.

    python scripts/benchmark/cluster.py [speed] [memory] [network] [steps] [overlap] [projection]

It needs Linux, iproute2, util-linux and MPICH. Everything runs in network namespaces of its own,
which reach no other machine and end with the script.
"""

import argparse
import math
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from catalogue import WORKLOADS
from processes import HERE, FrameworkError, paddlish_command, pass_times, watch
from run import prepare_missing

ISOLATED = "PADDLISH_BENCHMARK_IS_ISOLATED"
ADDRESSES = "10.0.0.1", "10.0.0.2"
SHOW_OWN_DEVICES = "mount -t sysfs sysfs /sys"
"""MPI looks for devices there. As with `ip netns exec`, the mount is private."""
STEPS = {"mlp": 400, "convnet": 40, "ctr": 200, "lstm": 10}
# The network of the projection.
BYTES_PER_SECOND = 10e9 / 8
LATENCY = 50e-6
SECONDS_PER_MESSAGE = 5e-6

# Stands in for ssh: it drops the options and the host, and runs the rest in the other namespace.
FAKE_SSH = """\
#!/bin/sh
while [ "$1" != {address} ]; do shift; done
shift
exec nsenter -t {process} -n -m --wd="$PWD" sh -c "$*"
"""
# A rank that prints its peak memory.
REPORT_PEAK_MEMORY = """\
import atexit, resource
from paddlish.cli.main import main
atexit.register(lambda: print(f"peak={resource.getrusage(resource.RUSAGE_SELF).ru_maxrss} "))
main()
"""
# A rank whose gradients all wait for the end of the backward pass.
UNOVERLAPPED = """\
from unittest.mock import patch
from paddlish.cli.main import main
patch("paddlish.distributed.gradient_buckets.BUCKET_BYTES", 2**60).start()
main()
"""


class Step(NamedTuple):
    milliseconds: float
    sent: float
    operations: float


class Bench:
    def __init__(self, data: Path, folder: Path) -> None:
        self.data, self.folder = data, folder
        self.remote = ""
        """What runs a command on the second host."""

    def job(self, workload: str, sizes: str = "", **flags: object) -> list[str]:
        """The arguments that follow `paddlish`."""
        settings = {"trainer_count": 1, "save_dir": self.folder / "model"} | flags
        arguments = ",".join(filter(None, [f"data={self.data}", sizes]))
        return paddlish_command(workload, config_args=arguments, **settings)[3:]

    def step(
        self, launcher: Sequence[str], workload: str, sizes: str = "", **flags: object
    ) -> Step:
        """The mean over fresh batches."""
        flags = {"job": "time", "feed_data": True, "test_period": STEPS[workload]} | flags
        sizes = ",".join(filter(None, ["train_samples=12800", sizes]))
        log = output([*launcher, *self.job(workload, sizes, **flags)])
        traffic = re.search(r"sends up to (\S+) bytes in (\S+) operations", log)
        sent, operations = map(float, traffic.groups()) if traffic else (0, 0)
        return Step(numbers("avg", log)[0], sent, operations)

    def saved_parameters(self) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in self.folder.glob("model/latest/_*")}

    @contextmanager
    def two_hosts(self) -> Iterator[list[str]]:
        """This namespace and another, joined by a veth pair. Gives the flags for mpiexec."""
        script = f"{SHOW_OWN_DEVICES} && echo && exec cat"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(["unshare", "-nm", "sh", "-c", script], **pipes) as remote:
            remote.stdout.readline()
            self.remote = f"nsenter -t {remote.pid} -n"
            shell(f"ip link add name cable type veth peer name cable netns {remote.pid}")
            for there, address in zip(("", self.remote), ADDRESSES, strict=True):
                shell(f"{there} ip address add {address}/24 dev cable")
                shell(f"{there} ip link set cable up && {there} ip link set lo up")
            enter = self.folder / "enter"
            enter.write_text(FAKE_SSH.format(address=ADDRESSES[1], process=remote.pid))
            enter.chmod(0o755)
            try:
                yield [
                    *("-launcher", "ssh", "-launcher-exec", str(enter), "-localhost", ADDRESSES[0]),
                    *("-genv", "UCX_TLS", "tcp,self", "-genv", "UCX_NET_DEVICES", "cable"),
                ]
            finally:
                shell("ip link delete cable")


def shell(command: str) -> None:
    subprocess.run(command, shell=True, check=True)


def output(command: Sequence[str]) -> str:
    return "".join(line for _, line in watch(command).log)


def numbers(name: str, log: str) -> list[float]:
    return [float(x) for x in re.findall(rf"\b{name}=(\S+)", log)]


def stamped(log: str) -> list[tuple[float, str]]:
    """Each line with its time by the log's own clock, as a launcher may hold lines back."""
    lines = re.findall(r"^I(\d+ \S+) (.*)", log, re.MULTILINE)
    return [(datetime.strptime(at, "%Y%m%d %H:%M:%S.%f").timestamp(), line) for at, line in lines]


def paddlish(script: str = "") -> list[str]:
    return [sys.executable, *(("-c", script) if script else ("-m", "paddlish"))]


def ranks(count: int, *flags: str, script: str = "") -> list[str]:
    return ["mpiexec", *flags, "-n", str(count), *paddlish(script)]


def over_tcp(flags: Sequence[str], script: str = "") -> list[str]:
    return ranks(2, *flags, "-hosts", ",".join(ADDRESSES), script=script)


def bytes_sent() -> int:
    """Those that this namespace has sent."""
    line = next(x for x in Path("/proc/net/dev").read_text().splitlines() if "cable:" in x)
    return int(line.split(":")[1].split()[8])


def speed(bench: Bench) -> bool:
    """The fastest of four passes counts."""
    seconds = []
    for launcher, local in (paddlish(), True), (ranks(2), False):
        job = bench.job("lstm", "test_samples=128", num_passes=5, saving_period=5, local=local)
        passes = pass_times(stamped(output([*launcher, *job])))
        print(f"Passes {'alone' if local else 'on two ranks'}: {np.round(passes, 2)}")
        seconds.append(min(passes))
    ratio = seconds[0] / seconds[1]
    print("lstm: {:.2f} s a pass alone, {:.2f} s on two ranks:".format(*seconds), end=" ")
    print(f"{ratio:.2f} times as fast")
    return ratio >= 1.6


def memory(bench: Bench) -> bool:
    """What the tables take is the peak, less that of the same run with tiny tables."""

    def peak(launcher: Sequence[str], rows: int, **flags: object) -> float:
        job = bench.job("ctr", f"rows={rows},train_samples=65536", num_passes=1, **flags)
        return max(numbers("peak", output([*launcher, *job]))) / 1024

    taken = []
    runs = {
        "one machine": (paddlish(REPORT_PEAK_MEMORY), True),
        "four ranks": (ranks(4, script=REPORT_PEAK_MEMORY), False),
    }
    for name, (launcher, local) in runs.items():
        full = peak(launcher, WORKLOADS["ctr"].sizes.rows, local=local)
        taken.append(full - peak(launcher, 1000, local=local, shard_tables="all"))
        print(f"ctr on {name}: a peak of {full:.0f} MiB, of which tables take {taken[-1]:.0f}")
    print(f"The fullest of four ranks holds {taken[1] / taken[0]:.3f} of the tables")
    return taken[1] <= taken[0] / 3


def network(bench: Bench) -> bool:
    """Train through `paddlish cluster` over TCP, and then take the link down."""
    sizes = "rows=100000,train_samples=16384,test_samples=2048"
    job = bench.job("ctr", sizes, num_passes=2, shard_tables="all", local=False)
    output([*ranks(2), *job])
    expected = bench.saved_parameters()
    with bench.two_hosts() as flags:
        launcher = [*paddlish(), "cluster", f"--hosts={','.join(ADDRESSES)}"]
        launcher += [f"--mpiexec={shlex.join(['mpiexec', *flags])}", "--"]
        output([*launcher, *job])
        is_same = bench.saved_parameters() == expected
        print(f"Rank 0 sent {bytes_sent():,} bytes over TCP, and the model is", end=" ")
        print(f"{'the same as' if is_same else 'NOT that'} through shared memory")

        job = bench.job("ctr", sizes, num_passes=10**6, saving_period=10**6, rank_timeout=10)
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen([*launcher, *job], cwd=HERE, **streams) as process:
            next(line for line in process.stdout if " Pass=1 " in line)
            shell("ip link set cable down")
            began = time.monotonic()
            try:
                log = process.communicate(timeout=60)[0]
            finally:
                process.kill()
        seconds = time.monotonic() - began
        print(f"With the cable pulled, status {process.returncode} after {seconds:.1f} s:")
        print(*(line for line in log.splitlines() if line.startswith("Error")), sep="\n")
    return is_same and process.returncode != 0 and seconds < 30


def steps(bench: Bench) -> bool:
    print(
        "| Workload | Alone, ms | Shared memory, ms | TCP, ms | Bytes | On the wire | Operations |"
    )
    with bench.two_hosts() as flags:
        for name, count in STEPS.items():
            alone = bench.step(paddlish(), name)
            shared = bench.step(ranks(2), name, local=False)
            before = bytes_sent()
            tcp = bench.step(over_tcp(flags), name, local=False)
            # The job also takes ten steps to warm up, and then as many again for its profile.
            wire = (bytes_sent() - before) / (2 * count + 10)
            times = " | ".join(f"{x.milliseconds:.3g}" for x in (alone, shared, tcp))
            print(f"| `{name}` | {times} | {tcp.sent:,.0f} | {wire:,.0f} | {tcp.operations:.1f} |")
    return True


def overlap(bench: Bench) -> bool:
    """Wide layers over a link of 500 Mbit/s."""
    sizes = "hidden1=2048,hidden2=1024,batch_size=3200"
    flags = {"local": False, "test_period": 5}
    with bench.two_hosts() as launch:
        for there in "", bench.remote:
            shell(f"{there} tc qdisc add dev cable root tbf rate 500mbit burst 256k latency 100ms")
        early = bench.step(over_tcp(launch), "mlp", sizes, **flags)
        late = bench.step(over_tcp(launch, UNOVERLAPPED), "mlp", sizes, **flags)
    print(f"A step that sends {early.sent:,.0f} bytes takes {early.milliseconds:.0f} ms", end=" ")
    print(f"in buckets, and {late.milliseconds:.0f} ms with one sum after the backward pass")
    return early.milliseconds < late.milliseconds


def projection(bench: Bench) -> bool:
    """Adds a model of the network to a step that was measured on two ranks.

    Each host keeps the workload's batch, so the whole batch grows with the hosts. The model counts
    no overlap, but also no congestion, no slow host, and no more imbalance than two ranks have.
    """
    print("| Workload | Measured on 2: ms, bytes | Projected to 8: ms, speed-up | To 64 |")
    for name in STEPS:
        alone = bench.step(paddlish(), name)
        sizes = f"batch_size={2 * WORKLOADS[name].sizes.batch_size}"
        two = bench.step(ranks(2), name, sizes, local=False, shard_tables="all")
        cells = [f"{two.milliseconds:.3g}, {two.sent:,.0f}"]
        for hosts in 8, 64:
            sending = two.sent * 2 * (hosts - 1) / hosts / BYTES_PER_SECOND
            waiting = two.operations * (
                2 * math.log2(hosts) * LATENCY + hosts * SECONDS_PER_MESSAGE
            )
            step = two.milliseconds + 1e3 * (sending + waiting)
            cells.append(f"{step:.3g}, {hosts * alone.milliseconds / step:.1f}")
        print(f"| `{name}` | {' | '.join(cells)} |")
    return True


CHECKS = {check.__name__: check for check in (speed, memory, network, steps, overlap, projection)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(CHECKS)}; by default all")
    parser.add_argument("--data", type=Path, default="data/benchmark", help="default: %(default)s")
    options = parser.parse_args()
    if unknown := set(options.checks) - set(CHECKS):
        parser.error(f"there is no check {unknown.pop()}")
    if ISOLATED not in os.environ:
        prepare_missing(list(STEPS), options.data.resolve())
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
        command = ["unshare", "-rnm", sys.executable, *sys.argv]
        os.execvpe(command[0], command, os.environ | {ISOLATED: "1", "PATH": path})
    shell(f"{SHOW_OWN_DEVICES} && ip link set lo up")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options.data.resolve(), Path(folder))
        try:
            failed = [name for name in options.checks or CHECKS if not CHECKS[name](bench)]
        except FrameworkError as error:
            sys.exit(str(error))
    sys.exit(f"Not met: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()

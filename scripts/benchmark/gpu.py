"""On a machine with an NVIDIA GPU: runs its tests and conformance cases, and then the benchmark.

    pip install '.[gpu,test]'
    python -m venv peer && peer/bin/pip install torch numpy
    python scripts/benchmark/gpu.py --peer_python=peer/bin/python [WORKLOAD...]

The method is that of run.py. PyTorch has its data on the GPU, and neither side uses TF32.
"""

import json
import subprocess
import sys
from dataclasses import asdict
from importlib import metadata

import report
from processes import HERE, FrameworkError, Trial, peer_versions
from run import PASSES, prepare_missing, read_options

from paddlish.errors import DeviceError
from paddlish.runtime.cuda.driver import Driver


class GpuTrial(Trial):
    def command(self, framework: str, threads: int, save_dir: str) -> list[str]:
        command = super().command(framework, threads, save_dir)
        if framework == "paddlish":
            return [*command, "--use_gpu=true"]
        return [f"{word}.on_device" if word == "baselines.torch" else word for word in command]


def main() -> None:
    options = read_options(__doc__)
    try:
        gpu_name = Driver(0).name
    except DeviceError as error:
        sys.exit(f"This needs a GPU, but {error}")
    versions = {"paddlish": metadata.version("paddlish")}
    versions |= peer_versions(options.peer_python, ["torch"])
    if subprocess.call([options.peer_python, "-c", "import torch; torch.ones(1).cuda()"]):
        sys.exit("This needs a PyTorch that can use the GPU")
    prepare_missing(options.workloads, options.data)
    tests = [sys.executable, "-m", "pytest", "-q", "tests/gpu"]
    if status := subprocess.call(tests, cwd=HERE.parents[1], stdout=sys.stderr):
        sys.exit(status)

    comparisons = {}
    for workload in options.workloads:
        trial = GpuTrial(workload, options.data, options.sizes, PASSES, options.peer_python)
        try:
            comparisons[workload] = {name: [trial.run(name, 1)] for name in versions}
        except FrameworkError as error:
            print(f"{workload}: {error}", file=sys.stderr)
    print(report.table(comparisons, versions, None))
    print(f"Both ran on {gpu_name}.")
    if options.json:
        options.json.write_text(json.dumps(comparisons, default=asdict, indent=1))
    sys.exit(comparisons.keys() != set(options.workloads))


if __name__ == "__main__":
    main()

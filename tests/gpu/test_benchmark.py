"""The GPU benchmark script, with the GPU and the timed frameworks mocked."""

import subprocess
import sys
from pathlib import Path

PROGRAM = """
from unittest.mock import Mock
import gpu, processes

gpu.Driver, gpu.prepare_missing = Mock(), Mock()
gpu.peer_versions = Mock(return_value={"torch": "2"})
gpu.subprocess = Mock(call=Mock(return_value=0))
seconds = {"paddlish": 1.0, "torch": 3.0}
gpu.GpuTrial.run = lambda _, name, threads: processes.Run(threads, [seconds[name]], 9, 9, 0.1, 0)
gpu.main()
"""


def test_it_reaches_its_table():
    folder = Path(__file__).parents[2] / "scripts" / "benchmark"
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, "lr"], cwd=folder, text=True)
    assert "| `lr` | **3.00** |" in output

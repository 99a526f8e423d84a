"""Times the workloads at sizes other than their own, and prints a Markdown table of ratios.

    python scripts/benchmark/sweep.py [WORKLOAD...]

The method and the options are those of run.py. Passes are shortened, so that each takes about as
long whatever the size. A width is that of every layer, and ten times the data repeats the samples
where there are too few. JAX compiles anew for each size of `tagger` and `g2p`, so give those
`--peers=torch`.
"""

import json
import sys
from dataclasses import asdict

import report
from catalogue import WORKLOADS
from processes import peer_versions
from run import comparison, prepare_missing, read_options

WIDTHS = ("embedding", "hidden", "hidden1", "hidden2", "filters1", "filters2")
SHORT_PASS = {
    "lr": 20_480,
    "emb": 6000,
    "cnn": 1000,
    "lstm": 500,
    "lstm2": 256,
    "mlp": 30_000,
    "convnet": 1000,
    "ctr": 65_536,
    "tagger": 1000,
    "g2p": 2000,
}
"""Samples, at the workload's own batch size."""
OTHERS = {
    "mlp": {"10,000 classes": {"classes": 10_000, "train_samples": 6400}},
    "lstm2": {
        "Sequences of 3": {"length": 3, "train_samples": 4096},
        "Sequences of 5,000": {
            "length": 5000,
            "batch_size": 8,
            "train_samples": 8,
            "test_samples": 8,
        },
    },
}
TENFOLD = ("lr", "emb", "cnn", "mlp", "ctr")
"""Those whose peers get through ten times the data in a minute or so."""


def variants(workload: str) -> dict[str, dict[str, int]]:
    defaults, samples = vars(WORKLOADS[workload].sizes), SHORT_PASS[workload]
    changes = {
        f"Batch of {size:,}": {
            "batch_size": size,
            "train_samples": size
            * max(1, min(samples // size, 6 * samples // defaults["batch_size"])),
        }
        for size in (1, 17, 1000)
    }
    for width in (50, 100, 300):
        if widths := {name: width for name in WIDTHS if name in defaults}:
            fewer = samples // 4 if width > 128 else samples
            changes[f"Width {width}"] = widths | {"train_samples": fewer, "rows": 200_000}
    if workload in TENFOLD:
        changes["Ten times the data"] = {"train_samples": 10 * defaults["train_samples"]}
    changes |= OTHERS.get(workload, {})
    return {name: {"test_samples": 64} | sizes for name, sizes in changes.items()}


def main() -> None:
    options = read_options(__doc__)
    peer_versions(options.peer_python, options.peers)
    prepare_missing(options.workloads, options.data)
    comparisons = {
        workload: {
            name: comparison(workload, sizes | options.sizes, options)
            for name, sizes in variants(workload).items()
        }
        for workload in options.workloads
    }
    print(report.grid(comparisons))
    if options.json:
        options.json.write_text(json.dumps(comparisons, default=asdict, indent=1))
    sys.exit(not all(all(row.values()) for row in comparisons.values()))


if __name__ == "__main__":
    main()

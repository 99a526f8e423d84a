"""`python -m paddle.utils.plotcurve`: draws the metrics of a training log over its passes."""

import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

import click

from paddlish.errors import PaddlishError
from paddlish.extras import require_extra

_FORMATS = ("png", "pdf", "ps", "eps", "svg")
_PASS = re.compile(r"\bPass=(\d+)")

Curves = dict[str, list[tuple[int, float]]]


def read_curves(lines: Iterable[str], keys: Sequence[str]) -> Curves:
    """A test belongs to the pass before it."""
    curves: Curves = {}
    pass_id = 0
    for line in lines:
        if found := _PASS.search(line):
            pass_id = int(found[1])
        elif "Test samples=" not in line:
            continue
        for key in keys:
            logged = "cost" if key == "AvgCost" and not found else key
            if value := re.search(rf"(?<![\w.]){re.escape(logged)}=([-+.\de]+|nan|inf)", line):
                point = pass_id, float(value[1])
                curves.setdefault(key if found else f"Test {key}", []).append(point)
    return curves


def plot_paddle_curve(
    keys: Sequence[str], inputfile: Iterable[str], outputfile: str | BinaryIO, format: str = "png"
) -> None:
    if not (curves := read_curves(inputfile, keys or ["AvgCost"])):
        click.echo("The log has no pass with these keys, so there is nothing to plot", err=True)
        return
    require_extra("plots", "matplotlib", "paddle.utils.plotcurve")
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    axes = (figure := Figure()).subplots()
    lines = [axes.plot(*zip(*points, strict=True), marker=".")[0] for points in curves.values()]
    # Matplotlib leaves out a label that starts with an underscore, as evaluators' names may.
    axes.legend(lines, [f" {name}" for name in curves])
    axes.set_xlabel("Pass")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.savefig(outputfile, format=format)


@click.command()
@click.argument("keys", nargs=-1)
@click.option("-i", "--input", "log", type=click.File(errors="replace"), default="-")
@click.option("-o", "--output", type=click.Path(dir_okay=False, allow_dash=True), default="-")
@click.option("--format", "kind", type=click.Choice(_FORMATS), help="By default, by the suffix.")
def main(keys: Sequence[str], log: Iterable[str], output: str, kind: str | None) -> None:
    """Plot each of KEYS, by default AvgCost, from a training log."""
    suffix, picture = Path(output).suffix[1:].lower(), io.BytesIO()
    try:
        plot_paddle_curve(keys, log, picture, kind or (suffix if suffix in _FORMATS else "png"))
        if picture.tell():
            with click.open_file(output, "wb") as file:
                file.write(picture.getvalue())
    except (PaddlishError, OSError) as error:
        raise click.ClickException(str(error)) from None

"""Finds the runs and the model in some folders, and assembles the page."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

from paddlish import __version__
from paddlish.checkpoint.metrics_file import METRICS
from paddlish.checkpoint.model_folder import pass_folders
from paddlish.config import DESCRIPTION
from paddlish.errors import MissingPluginError, ModelFileError
from paddlish.export.embeddings import choose_table, embedding_tables
from paddlish.inference.api import TrainedModel
from paddlish.inference.saved_model import read_model
from paddlish.outputs import OutputKind, starts_with
from paddlish.report import curves, evaluation, layout, markup, weights
from paddlish.report.diagram import diagram_of
from paddlish.report.markup import Markup, row, tag
from paddlish.search.results import Trial, read_trials
from paddlish.training.options import OptionError

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""
REPORT = OutputKind("report from paddlish", starts_with(re.escape(_HEAD.encode())))


def render_page(
    folders: Sequence[str], table: str = "", dictionary: str = "", test: str = ""
) -> str:
    """The curves of all `folders`, and the model of the first, evaluated on the file `test`."""
    names = [os.path.normpath(folder) for folder in folders]
    all_runs = [
        curves.Run(name, i, Path(name, METRICS)) for i, name in enumerate(names) if _is_run(name)
    ]
    runs = [run for run in all_runs if run.metrics]
    model = _model_in(names[0])
    for name in names:
        if name not in [run.name for run in runs] and not (name == names[0] and model):
            wanted = " or a model" * (name == names[0])
            raise ModelFileError(f"{name} has no metrics in a {METRICS}{wanted} to report on")
    if model is None and (table or dictionary or test):
        raise OptionError(f"--table, --dictionary and --test need a model, and {names[0]} has none")

    title = " · ".join(names)
    body = [tag("header", tag("p", f"paddlish {__version__}"), tag("h1", title))]
    if trials := read_trials(names[0]):
        body += [tag("h2", "Trials", tag("small", "the best first")), _trials_table(trials)]
    if runs:
        legend = tag("small", "bold lines are tests, and faint ones training")
        body += [tag("div.card", curves.summary(runs)), tag("h2", "Curves", legend)]
        body.append(tag("div.charts", *curves.charts(runs)))
    if model:
        try:
            body += _model_sections(model, table, dictionary, test)
        except MissingPluginError as error:
            if table or dictionary or test or not runs:
                raise
            logging.getLogger("paddlish").warning("The report leaves the model out. %s", error)
    style = Markup(files(__package__).joinpath("page.css").read_text("utf-8"))
    return _HEAD + tag("title", title) + tag("style", style) + tag("main", *body) + "\n"


def _trials_table(trials: Sequence[Trial]) -> Markup:
    paths, rows = list(dict.fromkeys(path for x in trials for path in x.values)), []
    for x in trials:
        score = "" if x.score is None else f"{x.score:.4g}"
        values = (x.values.get(path, "as written") for path in paths)
        state = tag("span", x.state, title=x.error)
        rows.append(row("trial", str(x.number), state, score, f"{x.seconds:.1f}", *values))
    headings = ["Trial", "State", trials[0].metric, "Seconds", *paths]
    return tag("div.card", markup.table("runs", headings, rows))


def _is_run(path: str) -> bool:
    return Path(path, METRICS).is_file()


def _model_in(path: str) -> str | None:
    """A merged file, a model's folder, or the best or newest model of a run."""
    if os.path.isfile(path):
        return path
    links = [os.path.join(path, link) for link in ("best", "latest")]
    candidates = [path, *links, *reversed(pass_folders(path))]
    return next(
        (candidate for candidate in candidates if Path(candidate, DESCRIPTION).is_file()), None
    )


def _model_sections(path: str, table: str, dictionary: str, test: str) -> Iterator[Markup]:
    saved = read_model(path)
    shown = f"{path} ({os.readlink(path)})" if os.path.islink(path) else path
    if test:
        yield from evaluation.sections(TrainedModel(saved).evaluate(test), test)
    diagram = diagram_of(saved.model)
    tables = embedding_tables(saved)
    if table or dictionary or (tables and tables[0].is_embedding):
        yield tag("h2", "Embedding", tag("small", "point at a dot for its word"))
        yield weights.embedding_plot(choose_table(tables, table, dictionary))
    count = sum(values.size for values in saved.values.values())
    summary = f"{shown} has {len(diagram.boxes):,} layers and {count:,} parameters"
    yield tag("h2", "Model", tag("small", summary))
    parts = tag("div.scrolls", layout.render(diagram)), weights.statistics(saved.values)
    yield tag("div.model", *(tag("div.card", part) for part in parts))

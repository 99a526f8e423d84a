"""Runs a generated project, and judges how it ends."""

import contextlib
import inspect
import io
import logging
import re
import tempfile
import traceback
import warnings
from dataclasses import dataclass
from pathlib import Path

import paddlish
from paddlish.errors import PaddlishError
from paddlish.training.options import JobOptions
from paddlish.training.run import run_job
from tests.command import working_in

REACHED = "The faulty line ran"
"""A project prints this to show that its fault is not in dead code."""
LONGEST_MESSAGE = 700
PACKAGE = str(Path(paddlish.__file__).parent)
WRONG_CALL = re.compile(r"\w\(\) (missing|takes|got) ")
TRAINING = {"num_passes": 1, "trainer_id": 1}
PREDICTION = {
    "job": "test",
    "config_args": "is_predict=1",
    "init_model_path": "model",
    "load_missing_parameter_strategy": "rand",
    "predict_output_dir": ".",
}


@dataclass(frozen=True)
class Trial:
    about: str
    files: dict[str, str]
    place: str
    """A pattern that any error must match."""
    is_bad: bool
    """Whether it must be refused. If not, it may be valid."""
    predicts: bool = False


def judge(trial):
    """Gives "refused" or "ran", or else says what went wrong."""
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed):
            run(trial)
    except PaddlishError as error:
        return _judge_error(error, trial)
    except Exception as error:
        return f"raised {_summary(error)}"
    return "accepted" if trial.is_bad and REACHED in printed.getvalue() else "ran"


def run(trial):
    job = PREDICTION if trial.predicts else TRAINING
    with tempfile.TemporaryDirectory() as folder, working_in(folder), warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        Path("model").mkdir()
        for name, text in trial.files.items():
            Path(name).write_text(text)
        logging.disable()
        try:
            run_job(JobOptions("config.py", trainer_count=1, **job))
        finally:
            logging.disable(logging.NOTSET)


def _judge_error(error, trial):
    cause = error.__cause__
    if cause and not isinstance(cause, PaddlishError) and _is_from_inside(cause):
        return f"passed on {_summary(cause)}"
    if len(str(error)) > LONGEST_MESSAGE:
        return f"gave a long message: {str(error)[:100]}"
    if not re.search(trial.place, str(error)):
        return f"named no place: {error}"
    return "refused"


def _is_from_inside(error):
    """Python's own complaint about a call's arguments counts as the caller's."""
    frames = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    ours = [name for name in frames if name.startswith(PACKAGE) or not Path(name).is_absolute()]
    is_wrong_call = isinstance(error, TypeError) and WRONG_CALL.search(str(error))
    return ours[-1].startswith(PACKAGE) and not is_wrong_call


def _summary(error):
    frames = traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if frame.filename.startswith(PACKAGE)][-1]
    module = inspect.getmodulename(last.filename)
    return f"{type(error).__name__} at {module}:{last.lineno}: {str(error)[:100]}"

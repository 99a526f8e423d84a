"""`paddlish serve`."""

from dataclasses import fields
from typing import Any

import click

from paddlish.cli.flags import click_options
from paddlish.cli.gflags import GflagsCommand
from paddlish.cli.importing import frozen_imports
from paddlish.cli.predict import model_options, open_model, runtime_options
from paddlish.errors import OptionError
from paddlish.extras import require_extra
from paddlish.inference.serving.options import ServerOptions
from paddlish.training.options import DeviceOptions

_EXAMPLES = """\b
Examples:
  paddlish serve --model=output/best
  curl localhost:8000/predict -d '{"sample": "I was charged twice"}'
  curl localhost:8000/predict -d '{"samples": [{"age": 31, "city": "Lima"}], "top_k": 2}'
  curl localhost:8000/model
"""


@click.command(
    cls=GflagsCommand,
    params=[*click_options(ServerOptions), *click_options(DeviceOptions)],
    short_help="Answer requests for predictions over HTTP.",
    epilog=_EXAMPLES,
)
@model_options
@runtime_options
def serve(**flags: Any) -> None:
    """Answer JSON over HTTP: POST /predict, GET /model and GET /health.

    There is no authentication and no TLS, so by default it listens only to this machine. SIGTERM or
    Ctrl-C ends it, once the requests in flight have their answers.
    """
    try:
        options = ServerOptions(**{x.name: flags.pop(x.name) for x in fields(ServerOptions)})
    except OptionError as error:
        raise click.UsageError(str(error)) from error
    with frozen_imports():
        for module in ("starlette", "uvicorn", "uvloop", "httptools", "orjson"):
            require_extra("serve", module, "paddlish serve")
        from paddlish.inference.serving import server

    def announce(url: str) -> None:
        click.echo(f"Serving {flags['model']} at {url}, with no authentication", err=True)

    with open_model(**flags) as model:
        server.serve(model, options, announce)

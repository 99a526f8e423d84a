"""Listens, and runs the app on uvicorn until a signal ends it."""

import gc
import ipaddress
import logging
import signal
import socket
from collections.abc import Callable

import uvicorn

from paddlish.errors import PaddlishError
from paddlish.inference.api import TrainedModel
from paddlish.inference.serving.app import create_app
from paddlish.inference.serving.options import ServerOptions

logger = logging.getLogger("paddlish")

_SHUTDOWN_SECONDS = 60
_BACKLOG = 2048


def serve(model: TrainedModel, options: ServerOptions, announce: Callable[[str], None]) -> None:
    """`announce` gets the URL, once connections are accepted."""
    config = uvicorn.Config(
        create_app(model, options),
        loop="uvloop",
        http="httptools",
        ws="none",
        lifespan="on",
        interface="asgi3",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)

    def stop(number: int, frame: object) -> None:
        server.should_exit = True

    with _listen(options) as listener:
        # These serve until uvicorn has its own, and when it passes the signal on at the end.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        host, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(host).is_loopback:
            logger.warning("Anyone who can reach %s can use the model, and read its labels", host)
        announce(f"http://{f'[{host}]' if ':' in host else host}:{port}")
        gc.freeze()  # Or each full collection would walk the vocabulary.
        server.run([listener])


def _listen(options: ServerOptions) -> socket.socket:
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        return socket.create_server((options.host, options.port), family=family, backlog=_BACKLOG)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise PaddlishError(
            f"cannot listen on {options.host}, port {options.port}: {reason}; see --host and --port"
        ) from None

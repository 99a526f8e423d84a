"""The routes: `POST /predict`, `GET /model` and `GET /health`."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import orjson
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from paddlish.data.input_types import type_name
from paddlish.errors import DeviceError, PaddlishError
from paddlish.inference.api import TrainedModel
from paddlish.inference.serving.batcher import Batcher
from paddlish.inference.serving.options import ServerOptions
from paddlish.inference.serving.requests import RequestError, parse_request
from paddlish.resources import parse_size

logger = logging.getLogger("paddlish")

BODY_SECONDS = 30
"""For a body to arrive, once it has begun."""
_JSON = b"content-type", b"application/json"
_FLAGS = re.compile(r"^--(?=top_k|tokens|spans)")


def create_app(model: TrainedModel, options: ServerOptions) -> ASGIApp:
    predict, description = _Predict(options), _describe(model, options)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        predict.batcher = Batcher(model, options.max_batch_size)
        yield
        predict.batcher.close()

    async def health(request: Request) -> JSONResponse:
        return JSONResponse({"status": "ok"})

    async def describe(request: Request) -> JSONResponse:
        return JSONResponse(description)

    routes = [
        Route("/predict", predict, methods=["POST"]),
        Route("/model", describe),
        Route("/health", health),
    ]
    routed = Starlette(
        routes=routes, lifespan=lifespan, exception_handlers={HTTPException: _no_route}
    )

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # Routing and middleware take longer than a small model does.
        is_predict = scope.get("path") == "/predict" and scope.get("method") == "POST"
        await (predict if is_predict else routed)(scope, receive, send)

    return app


async def _no_route(request: Request, error: Any) -> JSONResponse:
    message = f"{error.detail.lower()}; the routes are POST /predict, GET /model and GET /health"
    return JSONResponse({"error": message}, error.status_code, error.headers)


def _describe(model: TrainedModel, options: ServerOptions) -> dict[str, Any]:
    return {
        "columns": model.columns,
        "slots": {name: type_name(x) for name, x in model.inputs.items()},
        "labels": model.labels,
        "outputs": [{"name": x.name, "labels": model.label_names(x)} for x in model.heads],
        "limits": {
            "max_body_size": parse_size(options.max_body_size),
            "max_batch_size": options.max_batch_size,
            "max_queue_size": options.max_queue_size,
        },
    }


class _Predict:
    batcher: Batcher

    def __init__(self, options: ServerOptions) -> None:
        self._options = options
        self._max_bytes = parse_size(options.max_body_size) or 0
        self._arriving = 0
        """The requests whose bodies are partly read. They take memory, so count as queued."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, headers = 200, [_JSON]
        try:
            body = await self._read(scope, receive)
            samples, options, is_single = parse_request(body, self._options.max_batch_size)
            results = await self.batcher.submit(samples, options, len(body))
            body = orjson.dumps(results[0] if is_single else {"results": results})
        except Exception as error:
            status, message = _failure(error)
            body = orjson.dumps({"error": message.encode(errors="backslashreplace").decode()})
            headers += [(b"retry-after", b"1")] * (status == 503)
            headers += [(b"connection", b"close")] * (status == 408)
        headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _read(self, scope: Scope, receive: Receive) -> bytes:
        """Refuses what it can before reading any of the body."""
        self._require_room()
        for name, value in scope["headers"]:
            if name == b"content-length":
                self._require_size(int(value))
        message = await receive()
        body: bytes = message.get("body", b"")
        self._require_size(len(body))
        self._require_room()
        return await self._read_rest(body, receive) if message.get("more_body") else body

    async def _read_rest(self, start: bytes, receive: Receive) -> bytes:
        body, message = bytearray(start), dict[str, Any](more_body=True)
        self._arriving += 1
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while message.get("more_body"):
                    message = dict(await receive())
                    body += message.get("body", b"")
                    self._require_size(len(body))
        except TimeoutError:
            raise RequestError(408, f"the body did not arrive within {BODY_SECONDS} s") from None
        finally:
            self._arriving -= 1
        return bytes(body)

    def _require_room(self) -> None:
        if self.batcher.waiting + self._arriving >= (limit := self._options.max_queue_size):
            raise RequestError(503, f"the queue is full, with {limit} requests (--max_queue_size)")

    def _require_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise RequestError(413, f"the body is over {self._max_bytes} bytes (--max_body_size)")


def _failure(error: Exception) -> tuple[int, str]:
    if isinstance(error, RequestError):
        return error.status, str(error)
    if isinstance(error, PaddlishError) and not isinstance(error, DeviceError):
        return 422, _FLAGS.sub("", str(error))
    logger.error("A prediction failed", exc_info=error)
    return 500, f"the prediction failed with {type(error).__name__}; the server's log has more"

"""Parses and validates the body of a request for predictions."""

from typing import Any, NamedTuple

import orjson

from paddlish.messages import choices, show

_SHAPE = 'the body is an object such as {"sample": ...} or {"samples": [...]}'


class RequestError(Exception):
    """A request that is answered with this status, and the message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class PredictOptions(NamedTuple):
    """The keywords of `TrainedModel.predict`."""

    top_k: int | None = None
    layers: tuple[str, ...] | None = None
    raw: bool | None = None
    tokens: bool = False
    spans: bool = False


DEFAULTS = PredictOptions()


def parse_request(body: bytes, max_samples: int) -> tuple[list[Any], PredictOptions, bool]:
    """The samples, the options, and whether it gave one sample in place of a list."""
    try:
        fields = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise RequestError(400, f"the body is not JSON: {error}") from None
    if type(fields) is not dict:
        raise RequestError(422, f"{_SHAPE}; got {show(fields)}")
    if is_single := "sample" in fields:
        samples = [fields.pop("sample")]
    elif "samples" not in fields:
        raise RequestError(422, f"{_SHAPE}; got the fields {show(list(fields))}")
    elif type(samples := fields.pop("samples")) is not list:
        raise RequestError(422, f"samples must be a list; got {show(samples)}")
    elif len(samples) > max_samples:
        raise RequestError(
            413,
            f"samples has {len(samples)} items, and the limit is {max_samples} (--max_batch_size)",
        )
    return samples, _options(fields) if fields else DEFAULTS, is_single


def _options(fields: dict[str, Any]) -> PredictOptions:
    given = {}
    for name, value in fields.items():
        if name == "samples":
            raise RequestError(422, "give sample or samples, but not both")
        if name not in PredictOptions._fields:
            hint = choices(name, ["sample", "samples", *PredictOptions._fields])
            raise RequestError(422, f"there is no field {show(name)}; {hint}")
        if value is not None:
            given[name] = _option(name, value)
    return PredictOptions(**given)


def _option(name: str, value: Any) -> Any:
    if name == "top_k":
        is_valid, wanted = type(value) is int and value >= 1, "an integer of at least 1"
    elif name == "layers":
        names = value if type(value) is list else [value]
        if all(type(x) is str for x in names):
            return tuple(dict.fromkeys(names)) or None
        is_valid, wanted = False, "a layer's name, or a list of them"
    else:
        is_valid, wanted = type(value) is bool, "true or false"
    if not is_valid:
        raise RequestError(422, f"{name} must be {wanted}; got {show(value)}")
    return value

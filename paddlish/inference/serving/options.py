"""The flags of `paddlish serve`."""

from dataclasses import dataclass

from paddlish.resources import parse_size
from paddlish.training.flags import check_flags, flag


@dataclass(frozen=True)
class ServerOptions:
    host: str = flag(
        "127.0.0.1",
        "The address to listen on. 0.0.0.0 lets in other machines.",
        rule=(bool, "must name an address"),
        metavar="ADDRESS",
    )
    port: int = flag(8000, "0 picks a free one.", min=0, max=65535)
    max_body_size: str = flag(
        "1M",
        "The most bytes in a request.",
        rule=(lambda x: bool(parse_size(x)), "is a size such as 4M"),
        metavar="SIZE",
    )
    max_batch_size: int = flag(1024, "The most samples in a request, and in a batch.", min=1)
    max_queue_size: int = flag(1024, "The most requests that may wait for an answer.", min=1)

    def __post_init__(self) -> None:
        check_flags(self)

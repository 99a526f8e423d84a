"""`python -m paddle.utils.dump_config CONFIG [ARGS [--whole]]`, which prints YAML."""

import sys

from paddlish.cli import main as cli


def main() -> None:
    cli.main(["dump_config", *sys.argv[1:]], "paddlish")

"""`python -m paddle.utils.make_model_diagram CONFIG OUT.dot [ARGS]`."""

import sys

from paddlish.cli import main as cli


def main() -> None:
    cli.main(["make_diagram", *sys.argv[1:]], "paddlish")

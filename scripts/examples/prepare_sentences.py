"""Writes the sentences of IMDB reviews as word ids, and the word of each id."""

import re
from collections import Counter
from pathlib import Path

from preparing import command_line, existing, write_lines

SPECIAL_TOKENS = ["<unknown>", "<end>"]
WORDS = 30_000
REMEDY = "run prepare_imdb.py first, or give the folder that it filled as --source"


def sentences(path: Path) -> list[list[str]]:
    lines = existing(path, REMEDY).read_text("utf-8").splitlines()
    reviews = (line.partition("\t")[2] for line in lines)
    texts = (text for review in reviews for text in re.split(r"[.!?]+", review.lower()))
    return list(filter(None, (re.findall(r"[\w']+", text) for text in texts)))


def main() -> None:
    parser = command_line(__doc__, "sentences")
    parser.add_argument("--source", type=Path, default=Path("data/imdb"), help="holds the reviews")
    parser.add_argument("--train", type=int, default=30_000, help="the most sentences to train on")
    parser.add_argument("--test", type=int, default=2_000, help="the most sentences to test on")
    options = parser.parse_args()
    parts = {name: sentences(options.source / f"{name}.tsv") for name in ("train", "test")}

    counts = Counter(word for sentence in parts["train"] for word in sentence)
    words = [
        *SPECIAL_TOKENS,
        *(word for word, _ in counts.most_common(WORDS - len(SPECIAL_TOKENS))),
    ]
    write_lines(options.out / "words.txt", words)
    ids = {word: str(i) for i, word in enumerate(words)}
    for name, most in {"train": options.train, "test": options.test}.items():
        lines = (" ".join(ids.get(word, "0") for word in line) for line in parts[name][:most])
        write_lines(options.out / f"{name}.txt", lines)


if __name__ == "__main__":
    main()

"""A line for each user: words that describe them, a tab, and the ids of their movies in order.

A sample asks which of some candidates came next. Testing asks only about each user's last movie.
"""

from pathlib import Path

import numpy as np
from paddle.trainer.PyDataProvider2 import *

CANDIDATES = 100
HISTORY = 20
DECAY = 0.8
"""The weight of each movie in a history, relative to the one after it."""
PROFILE_ROWS = 1024


def read_pairs(file_name):
    """The words before and after the tab of each line."""
    lines = filter(str.strip, Path(file_name).read_text("utf-8-sig").splitlines())
    return [[field.split() for field in line.split("\t")] for line in lines]


def genre_table(file_name):
    """A row for each movie, with a 1 for each of its genres."""
    movies = [genres for _title, genres in read_pairs(file_name)]
    names = sorted({name for genres in movies for name in genres})
    return np.array([[name in genres for name in names] for genres in movies], np.float32)


def prepare(settings, movies, is_train):
    settings.movies = movies
    settings.is_train = is_train
    settings.input_types = {
        "profile": sparse_binary_vector(PROFILE_ROWS),
        "history": sparse_vector(movies),
        "candidates": integer_value_sequence(movies),
        "chosen": integer_value(CANDIDATES),
    }


@provider(init_hook=prepare)
def process(settings, file_name):
    # Training draws new negative samples in each pass, by --seed. Every test has the same ones.
    random = np.random.default_rng(np.random.randint(1 << 31) if settings.is_train else 0)
    weights = [DECAY**age for age in range(HISTORY)]
    for words, ids in read_pairs(file_name):
        profile = hash_ids(words, PROFILE_ROWS)
        seen = list(map(int, ids))
        unseen = np.setdiff1d(np.arange(settings.movies), seen)
        for step in range(1 if settings.is_train else len(seen) - 1, len(seen)):
            candidates = random.choice(unseen, CANDIDATES, replace=False)
            chosen = random.integers(CANDIDATES)
            candidates[chosen] = seen[step]
            recent = reversed(seen[:step])
            yield {
                "profile": profile,
                "history": list(zip(recent, weights, strict=False)),
                "candidates": candidates,
                "chosen": chosen,
            }

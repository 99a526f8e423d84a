"""The libraries that people would otherwise use, each on one thread and with no tuning."""

import json
import re
import tempfile
from collections.abc import Callable
from typing import Any

from tasks import Files


def _frames(files: Files) -> tuple[Any, Any, Any]:
    """As a careful user prepares them: dates in parts, ids dropped, other strings as categories."""
    import pandas as pd

    train, test = pd.read_csv(files.train), pd.read_csv(files.test)
    y = train.pop(files.task.label).astype(float if files.task.kind == "regression" else str)
    both = pd.concat([train, test], ignore_index=True)
    for name in both.select_dtypes(exclude="number"):
        column = both.pop(name).astype(str).fillna("missing")
        if column.str.match(r"\d{4}-\d\d-\d\d").all():
            times = pd.to_datetime(column, utc=True).dt
            for part in ("month", "day_of_week", "hour"):
                both[f"{name}_{part}"] = getattr(times, part)
            both[name] = (times.tz_localize(None) - pd.Timestamp(0)).dt.total_seconds() / 86400
        elif not column.is_unique:
            both[name] = column.astype("category")
    both.columns = [f"c{number}" for number in range(both.shape[1])]
    return both[: len(train)], y.tolist(), both[len(train) :]


def _guesses(model: Any, test: Any) -> list[Any]:
    if not hasattr(model, "predict_proba"):
        return list(model.predict(test).tolist())
    labels = list(map(str, model.classes_))
    return [dict(zip(labels, row, strict=True)) for row in model.predict_proba(test).tolist()]


def lightgbm(files: Files) -> list[Any]:
    from lightgbm import LGBMClassifier, LGBMRegressor

    x, y, test = _frames(files)
    model = LGBMRegressor if files.task.kind == "regression" else LGBMClassifier
    return _guesses(model(n_jobs=1, verbose=-1).fit(x, y), test)


def catboost(files: Files) -> list[Any]:
    from catboost import CatBoostClassifier, CatBoostRegressor

    x, y, test = _frames(files)
    model = CatBoostRegressor if files.task.kind == "regression" else CatBoostClassifier
    options = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    categories = list(x.select_dtypes("category"))
    return _guesses(model(cat_features=categories, **options).fit(x, y), test)


def _texts(files: Files) -> tuple[Any, Any, list[str]]:
    train, test = (path.read_text("utf-8").split("\n")[:-1] for path in (files.train, files.test))
    if files.task.kind == "multilabel":
        rows = list(map(json.loads, train))
        test = [json.loads(line)["text"] for line in test]
        return [row["text"] for row in rows], [row["labels"] for row in rows], test
    labels, texts = zip(*(line.split("\t", 1) for line in train), strict=True)
    return texts, labels, test


def tfidf(files: Files) -> list[Any]:
    """Words, word pairs and runs of 2 to 5 letters, under a linear SVM."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.pipeline import make_union
    from sklearn.preprocessing import MultiLabelBinarizer
    from sklearn.svm import LinearSVC

    texts, y, test = _texts(files)
    features = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+|[^\w\s]"),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2),
    )
    x = features.fit_transform(texts)
    if files.task.kind == "text":
        return list(LinearSVC(C=0.5, random_state=0).fit(x, y).predict(features.transform(test)))
    sets = MultiLabelBinarizer()
    model = OneVsRestClassifier(LinearSVC(random_state=0)).fit(x, sets.fit_transform(y))
    return list(sets.inverse_transform(model.predict(features.transform(test))))


def fasttext(files: Files) -> list[Any]:
    """With the settings of its tutorial, which are far better than its defaults."""
    from fasttext import train_supervised

    def tokenized(text: str) -> str:
        return " ".join(re.findall(r"\w+|[^\w\s]", text.lower()))

    texts, y, test = _texts(files)
    is_set = files.task.kind == "multilabel"
    options = {"epoch": 25, "lr": 0.5, "wordNgrams": 2, "bucket": 200_000, "dim": 50}
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        for labels, text in zip(y, texts, strict=True):
            marked = [f"__label__{label}" for label in (labels if is_set else [labels])]
            print(*marked, tokenized(text), file=file)
        file.flush()
        loss = "ova" if is_set else "softmax"
        model = train_supervised(file.name, loss=loss, thread=1, verbose=0, **options)
    found, _ = model.predict(list(map(tokenized, test)), *((-1, 0.5) if is_set else ()))
    names = [[label.removeprefix("__label__") for label in labels] for labels in found]
    return names if is_set else [labels[0] for labels in names]


def _token_features(words: list[str]) -> list[list[str]]:
    def shape(word: str) -> str:
        word = re.sub(r"\d", "0", re.sub("[a-z]", "x", re.sub("[A-Z]", "X", word)))
        return re.sub(r"(.)\1+", r"\1", word)

    shapes, lower, rows = list(map(shape, words)), list(map(str.lower, words)), []
    for i, word in enumerate(lower):
        row = ["bias", f"word={words[i]}", *(f"end={word[-n:]}" for n in (1, 2, 3, 4))]
        row += [f"start={word[:n]}" for n in (1, 2, 3)]
        for j in range(max(0, i - 2), min(len(words), i + 3)):
            gap = j - i
            row += f"{gap}={lower[j]}", f"{gap}shape={shapes[j]}", f"{gap}end={lower[j][-3:]}"
        rows.append(row)
    return rows


def crfsuite(files: Files) -> list[Any]:
    """Words, affixes and shapes, two tokens either way."""
    import pycrfsuite

    train, test = (
        [
            list(zip(*(line.split(" ") for line in sentence.split("\n")), strict=True))
            for sentence in path.read_text("utf-8").split("\n\n")[:-1]
        ]
        for path in (files.train, files.test)
    )
    options = {"c1": 0.1, "c2": 0.1, "max_iterations": 100}
    trainer, tagger = pycrfsuite.Trainer(params=options, verbose=False), pycrfsuite.Tagger()
    for words, tags in train:
        trainer.append(_token_features(list(words)), tags)
    with tempfile.NamedTemporaryFile() as file:
        trainer.train(file.name)
        tagger.open(file.name)
        return [tagger.tag(_token_features(list(words))) for (words,) in test]


PEERS: dict[str, list[Callable[[Files], list[Any]]]] = {
    "tables": [catboost, lightgbm],
    "texts": [tfidf, fasttext],
    "tagging": [crfsuite],
}

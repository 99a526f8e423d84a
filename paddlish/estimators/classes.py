"""scikit-learn estimators that train the models of `paddlish init`, or a given config."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import (
    _safe_indexing,
    check_array,
    check_consistent_length,
    check_random_state,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from paddlish.api import train
from paddlish.errors import DataError, OptionError
from paddlish.estimators.recipe import train_recipe
from paddlish.inference.api import load
from paddlish.messages import show
from paddlish.project.init.recipes.recipe import Effort
from paddlish.providers.formats.memory import library_of, memory_table, to_cells
from paddlish.providers.formats.table import Expected
from paddlish.providers.schema.schema import Overrides
from paddlish.training.options import MAX_SEED, available_cores

Table = dict[str, Any]


class _Estimator(BaseEstimator):  # type: ignore[misc]
    n_features_in_: int

    def __init__(
        self,
        effort: Effort = "balanced",
        *,
        encoder: bool | str = False,
        columns: Mapping[str, str] | None = None,
        config: str | os.PathLike[str] | None = None,
        label: str | None = None,
        set: Mapping[str, object] | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        """`effort`, `encoder` and `columns` are those of `init`, and a `config` replaces them.

        `label` names the column of `y`, and `set` replaces values of the config.
        """
        self.effort, self.encoder, self.columns, self.config = effort, encoder, columns, config
        self.label, self.set, self.n_jobs, self.random_state = label, set, n_jobs, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.target_tags.required = True
        return tags

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as one file, for `paddlish predict`, `serve` or `load`."""
        check_is_fitted(self)
        self.model_.save(path)

    def _fit(self, X: Any, y: Any, name: Any, task: str, sample_weight: Any) -> None:
        """`y` has the cells of the label's column, which came with the `name`."""
        table, types = self._columns(X, reset=True)
        check_consistent_length(X, y)
        if len(y) < 2:
            raise ValueError(f"{len(y)} sample is too few to learn from")
        label = self.label or (name if name and isinstance(name, str) else _unused("label", table))
        if label in table:
            raise ValueError(f"X has the column {label!r}, which is the name of y; drop it from X")
        table[label] = y
        if weight := None if sample_weight is None else _unused("weight", table):
            table[weight] = _weights(sample_weight, len(y))
        flags = {"seed": self._seed(), "trainer_count": self._threads(), "set": self.set or {}}
        with tempfile.TemporaryDirectory() as folder:
            try:
                if self.config is None:
                    types |= {label: "category:exact"} if task == "classification" else {}
                    overrides = Overrides(
                        task, label, types | dict(self.columns or {}), weight=weight
                    )
                    path = train_recipe(
                        table, overrides, self.effort, self.encoder, Path(folder), **flags
                    )
                else:
                    path = self._train_config(table, weight, save_dir=folder, **flags)
            except (DataError, OptionError) as error:
                raise ValueError(str(error)) from error
            self.model_ = load(path, threads=self._threads())

    def _train_config(self, table: Table, weight: str | None, **flags: Any) -> Any:
        if self.effort != "balanced" or self.encoder or self.columns:
            raise ValueError("a config replaces effort, encoder and columns, so leave them out")
        if weight:
            raise ValueError("with a config, give the weights as the column of X that it reads")
        # Without a test, only the last pass is wanted.
        flags["saving_period"] = MAX_SEED
        return train(str(self.config), train_data=table, test_data=[], **flags).latest

    def _columns(self, X: Any, reset: bool) -> tuple[Table, dict[Any, str]]:
        """The columns by name, and the types of those that need no inference."""
        if _is_texts(X):
            self.n_features_in_ = 1 if reset else self.n_features_in_
            (name,) = self._column_names(["text"], reset, are_given=False)
            return {name: to_cells(X)}, {name: "text"}
        if is_frame := library_of(X) in ("pandas", "polars", "pyarrow") and len(X.shape) == 2:
            validate_data(self, X, reset=reset, skip_check_array=True)
            columns = [_safe_indexing(X, j, axis=1) for j in range(X.shape[1])]
            names = list(map(str, getattr(X, "column_names", None) or X.columns))
        else:
            X = validate_data(
                self, X, reset=reset, accept_sparse="csr", dtype=None, ensure_all_finite=False
            )
            if library_of(X):
                self._column_names(["features"], reset, are_given=False)
                return {"features": memory_table(X, Expected()).column(0)}, {"features": "sparse"}
            columns, names = list(X.T), [f"x{j}" for j in range(X.shape[1])]
        named = dict(zip(self._column_names(names, reset, is_frame), columns, strict=True))
        types = {name: kind for name, x in named.items() if (kind := _known_type(x))}
        return {name: to_cells(x) for name, x in named.items()}, types

    def _column_names(self, names: list[str], reset: bool, are_given: bool) -> list[str]:
        """Those of `fit`. Columns go by position, unless both they and those of `fit` had names."""
        if len(set(names)) < len(names):
            raise ValueError(f"X has two columns of one name, among {show(names)}")
        if reset:
            self._names, self._has_names = names, are_given
        differs = names != self._names and are_given and self._has_names
        if differs or len(names) != len(self._names):
            raise ValueError(f"X has the columns {show(names)}, but fit had {show(self._names)}")
        return self._names

    def _results(self, X: Any, **options: Any) -> list[dict[str, Any]]:
        check_is_fitted(self)
        try:
            return self.model_.predict(self._columns(X, reset=False)[0], **options)
        except DataError as error:
            raise ValueError(str(error)) from error

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(1, MAX_SEED))

    def _threads(self) -> int:
        """joblib tells its workers their share of the cores through `OMP_NUM_THREADS`."""
        cores, share = available_cores(), os.environ.get("OMP_NUM_THREADS", "")
        if self.n_jobs is None:
            return max(min(int(share), cores), 1) if share.isdecimal() else cores
        return self.n_jobs if self.n_jobs >= 0 else max(cores + 1 + self.n_jobs, 1)


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Classifies the rows of a data frame, an array or a sparse matrix, or a list of texts."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`y` has a class for each row or, for several labels, a column of 0 and 1 for each."""
        name, columns = getattr(y, "name", None), list(map(str, getattr(y, "columns", ())))
        y = _targets(self, y, None)
        check_classification_targets(y)
        self._is_multilabel = type_of_target(y) == "multilabel-indicator"
        if self._is_multilabel:
            self.classes_, self._dtype = np.arange(y.shape[1]), y.dtype
            names = np.array(columns or self.classes_, str)
            cells: Any = [names[row != 0].tolist() for row in y]
        else:
            self.classes_, codes = np.unique(column_or_1d(y, warn=True), return_inverse=True)
            if len(self.classes_) < 2:
                raise ValueError("y has one class, which is too few to learn")
            names = self.classes_.astype(str)
            cells = names[codes].tolist()
        task = "multilabel" if self._is_multilabel else "classification"
        self._fit(X, cells, name, task, sample_weight)
        self._indices = {name: j for j, name in enumerate(names.tolist())}
        learnt = set(self.model_.labels or ())
        if learnt - self._indices.keys() or not (
            self._is_multilabel or len(learnt) == len(self.classes_)
        ):
            del self.model_
            lost = sorted(learnt ^ self._indices.keys())
            raise ValueError(f"the classes {show(lost)} are read as others; rename them")
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A column for each of `classes_`."""
        check_is_fitted(self)
        results = self._results(X, top_k=len(self.classes_))
        probabilities = np.zeros((len(results), len(self.classes_)))
        for row, result in zip(probabilities, results, strict=True):
            for each in result["top"]:
                row[self._indices[each["label"]]] = each["probability"]
        return probabilities / (1 if self._is_multilabel else probabilities.sum(1, keepdims=True))

    def predict(self, X: Any) -> NDArray[Any]:
        results = self._results(X)
        if not self._is_multilabel:
            return np.asarray(self.classes_[[self._indices[x["label"]] for x in results]])
        chosen = np.zeros((len(results), len(self.classes_)), self._dtype)
        for row, result in zip(chosen, results, strict=True):
            row[[self._indices[label] for label in result["labels"]]] = 1
        return chosen


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Predicts numbers from a data frame, an array, a sparse matrix or a list of texts."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`y` has a number for each row, or a row of numbers."""
        name, y = getattr(y, "name", None), _targets(self, y, np.float64)
        self._shape = y.shape[1:]
        self._fit(X, y, name, "regression", sample_weight)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        values = [x["value"] if "value" in x else x["values"] for x in self._results(X)]
        return np.array(values, np.float64).reshape(-1, *self._shape)


def _targets(estimator: _Estimator, y: Any, dtype: Any) -> Any:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None")
    return check_array(y, ensure_2d=False, dtype=dtype, input_name="y")


def _weights(given: Any, count: int) -> Any:
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (count,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but there are {count} rows")
    if not weights.any():
        raise ValueError("every sample weight is zero")
    return weights


def _known_type(column: Any) -> str | None:
    """An array has only numbers, and a frame may declare a category. Others are inferred."""
    if isinstance(column, np.ndarray):
        return "number" if column.dtype.kind in "biuf" else None
    is_declared = str(getattr(column, "dtype", "")).lower().startswith(("categor", "enum"))
    return "category" if is_declared else None


def _is_texts(X: Any) -> bool:
    is_flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    return is_flat and any(isinstance(x, str) for x in X)


def _unused(name: str, table: Table) -> str:
    return _unused(f"{name}_", table) if name in map(str.lower, table) else name

"""Binds the data sources of a config to the providers that they name with `module="paddlish"`."""

import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from paddlish.data.cache import DataCache
from paddlish.data.collate.blocks import Block
from paddlish.data.provider import CacheType, Provider, list_entries, provider
from paddlish.errors import ConfigError, DataError, ModelFileError
from paddlish.graph.model import Model
from paddlish.graph.settings import BUILT_IN_MODULE, DataSource
from paddlish.graph.slots import DataType
from paddlish.messages import USER_ERRORS, choices, user_error
from paddlish.paths import (
    CommandLinePath,
    beside_first,
    find_entry,
    find_file,
    find_matches,
    is_yaml,
)
from paddlish.providers.features.numeric import Target
from paddlish.providers.features.tfidf import Tfidf
from paddlish.providers.formats.memory import NamedData
from paddlish.providers.reader import Reader, RowSubset
from paddlish.providers.registry import (
    PROVIDER_FILE,
    FittedState,
    find,
    load_fitted_state,
    make_reader,
)

logger = logging.getLogger("paddlish")

SavedModel = str | Callable[[], str | FittedState | None] | None
"""The folder of the model that a run starts from, or a way to find it if it is needed."""


class Readers:
    """Gets the fitted state once, on demand: from the `saved` model if any, or from the data."""

    def __init__(
        self,
        config: Path,
        saved: SavedModel = None,
        in_memory: Mapping[str, Any] | None = None,
        sizes_only: bool = False,
        cache: DataCache | None = None,
    ) -> None:
        """`in_memory` has the tables that some entries stand for. See also `Reader.fit`."""
        self.in_memory, self._sizes_only = in_memory or {}, sizes_only
        self.cache = cache
        self._config, self._find_saved = config, saved
        self._folders = beside_first(config)
        self._saved: str | None = None
        self._readers: dict[str, Reader] = {}
        self.fitted_state: FittedState | None = None

    def size(self, slot: str, train: DataSource | None, test: DataSource | None) -> int:
        """For a `data_layer` that gives none."""
        spec = train or test
        if spec is None or (reader := self.reader(spec, train)) is None:
            raise ConfigError(
                f"data_layer '{slot}' needs a size, unless it comes after a "
                "define_py_data_sources2 with a provider that learns one, "
                f"from module '{BUILT_IN_MODULE}'"
            )
        _require_slots(reader, [slot])
        return reader.types[slot].dim

    def names(self, slot: str, train: DataSource | None, test: DataSource | None) -> Any:
        """For pretrained vectors that have no dictionary."""
        reader = (spec := train or test) and self.reader(spec, train)
        return reader.label_names(slot) if reader else None

    def summary(self, slot: str, train: DataSource | None, test: DataSource | None) -> Any:
        """For a `standardize_layer` that gives no numbers."""
        reader = (spec := train or test) and self.reader(spec, train)
        encoder = reader.encoders.get(slot) if reader else None
        return encoder.summary if isinstance(encoder, Target) else {}

    def bind(self, spec: DataSource, model: Model) -> DataSource:
        """`spec` as a `DataLoader` takes it."""
        if spec.module != BUILT_IN_MODULE or not isinstance(spec.obj, str):
            return self._with_files_found(spec)
        with _located_at(spec):
            files = tuple(map(CommandLinePath, self._files(spec)))  # Not to be looked for again.
            if (reader := self.reader(spec, model.train_data)) is None:
                return replace(self._with_files_found(spec), files=files, obj=find(spec.obj))
            _require_slots(reader, model.inputs)
            training = self._training_files(model) if reader.feature_set.derived.encoders else set()

        def process(settings: Any, path: str) -> Iterator[Block]:
            is_training = os.path.realpath(path) in training
            yield from reader.blocks(self._source(path), model.inputs, is_training)

        process.__name__ = spec.obj
        decorate = provider(reader.types, cache=CacheType.CACHE_PASS_IN_MEM, bulk=True)
        return replace(spec, files=files, obj=decorate(process), args={})

    def reader(self, spec: DataSource, train: DataSource | None) -> Reader | None:
        if spec.module != BUILT_IN_MODULE or not isinstance(spec.obj, str):
            return None
        with _located_at(spec):
            if (key := repr((spec.obj, spec.args))) not in self._readers:
                if isinstance(find(spec.obj), Provider):
                    return None
                cache, source = self.cache or DataCache(), train or spec
                fitted = self.fitted_state = self.fitted_state or cache.get(
                    "fitted state", source, lambda: self._load() or self._fit(source)
                )
                self._readers[key] = cache.get(
                    "reader",
                    (source, key),
                    lambda: fitted.reader(self._compatible_options(spec, fitted)),
                )
        return self._readers[key]

    def sources(self, spec: DataSource) -> list[Any]:
        """What a built-in provider reads: paths, or tables in memory."""
        return list(map(self._source, self._files(spec)))

    def require_same(self, folder: str) -> None:
        """Ids mean nothing to a model that was trained with another vocabulary."""
        path = Path(folder, PROVIDER_FILE)
        if not Path(folder).is_dir():
            return  # Loading it will say so.
        if self.fitted_state is None or (
            path.is_file() and path.read_bytes() == self.fitted_state.encoded
        ):
            return
        if other := load_fitted_state(folder):
            if other.state != self.fitted_state.state:
                raise ModelFileError(
                    f"{folder} was trained with another vocabulary or scaling than "
                    f"{self._saved}; test it in a run of its own"
                )
        elif any(map(_changes_values, self.fitted_state.reader().encoders.values())):
            raise ModelFileError(
                f"{folder} has no {PROVIDER_FILE}, so the vocabulary or scaling that it was "
                f"trained with is unknown. If it is that of this data, copy in the {PROVIDER_FILE} "
                "of a model trained on it."
            )

    def _load(self) -> FittedState | None:
        saved = self._find_saved() if callable(self._find_saved) else self._find_saved
        if isinstance(saved, FittedState):
            self._saved = "the saved model"
            return saved
        self._saved = saved
        fitted = load_fitted_state(self._saved) if self._saved else None
        if fitted:
            logger.info(
                "The provider '%s' keeps what it learnt for %s", fitted.provider, self._saved
            )
        return fitted

    def _fit(self, spec: DataSource) -> FittedState:
        if spec.module != BUILT_IN_MODULE:
            raise ConfigError("a built-in provider for the test data needs one for training too")
        name, options = str(spec.obj), _as_json_data(spec.args)
        reader = make_reader(name, self._with_tokenizers_found(options, spec.args))
        sources = self.sources(spec)
        try:
            state = reader.fit(sources, self._sizes_only)
            fitted = FittedState(name, options, state)
        except ConfigError:
            raise
        except USER_ERRORS as error:
            raise user_error(f"the provider {name!r}", error) from error
        sizes = ", ".join(
            f"{slot} {input_type.dim}" for slot, input_type in fitted.reader().types.items()
        )
        logger.info("Sizes learnt from %d samples: %s", fitted.state["samples"], sizes)
        return fitted

    def _with_tokenizers_found(self, options: Any, given: Any) -> Any:
        """A slot's `tokenizer` may be a folder. `given` knows if the command line named it."""
        if not isinstance(options, dict):
            return options
        found = {x: self._with_tokenizers_found(y, given.get(x, y)) for x, y in options.items()}
        name = given.get("tokenizer")
        if isinstance(name, str) and (path := find_file(name, self._folders)).is_dir():
            found["tokenizer"] = str(path)
        return found

    def _compatible_options(self, spec: DataSource, fitted: FittedState) -> dict[str, Any]:
        """The options of `spec`, which may differ from those of training in layout alone."""
        options = _as_json_data(spec.args)
        current, saved = (
            make_reader(str(spec.obj), options),
            make_reader(fitted.provider, fitted.options),
        )
        source = self._saved or "the training data"
        if spec.obj != fitted.provider:
            raise ConfigError(f"the provider is {spec.obj!r}, but {fitted.provider!r} for {source}")
        for name in sorted({*options, *fitted.options} - set(current.layout_options)):
            if getattr(current, name) != getattr(saved, name):
                raise ConfigError(
                    f"the provider's option {name} is {getattr(current, name)}, but it is "
                    f"{getattr(saved, name)} for {source}, whose vocabulary and scaling are in use"
                )
        return options

    def _with_files_found(self, spec: DataSource) -> DataSource:
        """A user's provider opens the files among its `args`, and cannot tell where they lie."""
        if not is_yaml(self._config):
            return spec

        def found(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(found, value))
            if isinstance(value, dict):
                return {key: found(x) for key, x in value.items()}
            return str(find_entry(value, self._folders)) if isinstance(value, str) else value

        return replace(spec, args=found(spec.args))

    def _source(self, entry: str) -> str | NamedData | RowSubset:
        if entry not in self.in_memory:
            return entry
        data = self.in_memory[entry]
        return data if isinstance(data, RowSubset) else NamedData(entry, data)

    def _training_files(self, model: Model) -> set[str]:
        with suppress(DataError, ConfigError):  # A test can do without the list of them.
            files = self._files(model.train_data) if model.train_data else []
            return set(map(os.path.realpath, files))
        return set()

    def _files(self, spec: DataSource) -> list[str]:
        """A name is a data file or a pattern, unless it ends in `.list`."""
        if isinstance(spec.files, str) and not spec.files.endswith(".list"):
            spec = replace(spec, files=(spec.files,))
        entries, folders = list_entries(spec, self._folders)
        files = [file for entry in filter(None, entries) for file in find_matches(entry, folders)]
        if not files:
            raise ConfigError("the list of data files is empty")
        return files


def _changes_values(encoder: Any) -> bool:
    has_vocabulary = bool(encoder.names) or isinstance(encoder, Tfidf)
    return has_vocabulary or (encoder.type.type == DataType.Dense and encoder.scale)


def _require_slots(reader: Reader, slots: Sequence[str]) -> None:
    for slot in slots:
        if slot not in reader.types:
            raise ConfigError(f"the provider has no slot {slot!r}; {choices(slot, reader.types)}")


def _as_json_data(args: dict[str, Any]) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps(args)))
    except (TypeError, ValueError) as error:
        raise ConfigError(
            f"args are saved with the model, so must be plain data: {error}"
        ) from None


@contextmanager
def _located_at(spec: DataSource) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        error.place = error.place or spec.place
        raise

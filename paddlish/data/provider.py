"""Providers: the `@provider` decorator, its `settings`, and resolving what a config names."""

import copy
import functools
import importlib
import inspect
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntEnum
from numbers import Real
from pathlib import Path
from typing import Any

from paddlish.data.input_types import declare
from paddlish.errors import DataError
from paddlish.graph.settings import DataSource
from paddlish.graph.slots import InputType
from paddlish.messages import USER_ERRORS, nearest, show, user_code, user_error
from paddlish.paths import CommandLinePath, find_entry, search_order
from paddlish.user_code import signature

log = logging.getLogger("paddlish")

Types = Sequence[InputType] | Mapping[str, InputType]
Process = Callable[[Any, str], Iterable[Any]]

_BOOLEANS = dict.fromkeys(("1", "t", "true", "on"), True)
_BOOLEANS |= dict.fromkeys(("0", "f", "false", "off"), False)


class CacheType(IntEnum):
    """Whether a provider runs for every pass, or once, with its samples kept."""

    NO_CACHE = 0
    CACHE_PASS_IN_MEM = 1


class ProviderSettings:
    """The first argument of a provider and of its hook, which may add any attribute to it."""

    should_shuffle: bool | None
    pool_size: int
    min_pool_size: int
    can_over_batch_size: bool
    calc_batch_size: Callable[[list[Any]], int] | None
    cache: int
    check: bool
    check_fail_continue: bool
    bulk: bool

    def __init__(self, file_list: list[str], input_order: list[str], **options: Any) -> None:
        self.logger = logging.getLogger("paddlish.provider")
        self.file_list = file_list
        self.input_order = input_order
        self.input_types: Types | None = None
        vars(self).update(options)


class Provider:
    """A function that yields samples, with what `@provider` said about it."""

    def __init__(
        self,
        process: Process,
        input_types: Types | None,
        init_hook: Callable[..., object] | None,
        options: dict[str, Any],
    ) -> None:
        functools.update_wrapper(self, process, updated=())
        self.name: str = getattr(process, "__name__", repr(process))
        self.process = process
        self.input_types = input_types
        self.init_hook = init_hook
        self.options = options

    def __call__(self, settings: Any, entry: str) -> Iterable[Any]:
        return self.process(settings, entry)

    def start(
        self, entries: Sequence[str], slots: Sequence[str], args: Mapping[str, Any], is_train: bool
    ) -> ProviderSettings:
        """Make a `settings` object, let the hook fill it, and check what it then holds."""
        settings = ProviderSettings(list(entries), list(slots), **self.options)
        settings.should_shuffle = self._should_shuffle(settings.should_shuffle, is_train)
        if self.init_hook is not None:
            given = {"file_list": settings.file_list, "input_order": settings.input_order}
            with user_code(f"the init_hook of provider {self.name!r}"):
                wanted = _accepted_by(self.init_hook, {**given, "is_train": is_train})
                self.init_hook(settings, **(wanted | copy.deepcopy(dict(args))))
        elif args:
            log.warning("Provider %r has no init_hook to receive the config's args", self.name)
        settings.should_shuffle = self._should_shuffle(settings.should_shuffle, is_train)
        settings.pool_size = self._integer_option("pool_size", settings.pool_size)
        settings.min_pool_size = self._integer_option("min_pool_size", settings.min_pool_size)
        if settings.cache not in tuple(CacheType):
            raise self._error(f"cache must be a CacheType, got {show(settings.cache)}")
        if not (settings.calc_batch_size is None or callable(settings.calc_batch_size)):
            got = show(settings.calc_batch_size)
            raise self._error(f"calc_batch_size must be a function of a sample, got {got}")
        if settings.bulk and (settings.calc_batch_size or settings.check_fail_continue):
            raise self._error("a bulk provider has neither calc_batch_size nor check_fail_continue")
        return settings

    def types(self, settings: ProviderSettings, slots: Sequence[str]) -> dict[str, InputType]:
        """The type of each slot, from wherever the provider declared them."""
        attributes = vars(settings)
        candidates = (
            settings.input_types,
            attributes.get("input_type"),
            self.input_types,
            attributes.get("slots"),
        )
        declared = next((each for each in candidates if each is not None), None)
        if declared is None:
            raise self._error(
                "no input types are declared; pass input_types to @provider, "
                "or set settings.input_types in its init_hook"
            )
        if isinstance(declared, InputType):
            declared = [declared]
        if isinstance(declared, list | tuple):
            if len(declared) != len(slots):
                raise self._error(
                    f"input_types has a length of {len(declared)}, but the model's data layers "
                    f"are {list(slots)}; a dict of types may name more slots than a model reads"
                )
            declared = dict(zip(slots, declared, strict=True))
        if not isinstance(declared, Mapping):
            raise self._error(f"input_types must be a list or a dict, got {show(declared)}")
        return {name: self._type_of(name, declared) for name in slots}

    def _type_of(self, name: str, declared: Mapping[str, object]) -> InputType:
        if name not in declared:
            guess = nearest(name, declared)
            hint = f"is {guess!r} a misspelling?" if guess else f"it has {show(list(declared))}"
            raise self._error(f"input_types has no type for data layer {name!r}; {hint}")
        input_type = declared[name]
        if not isinstance(input_type, InputType):
            raise self._error(
                f"the type of {name!r} is {show(input_type)}; expected one such as dense_vector(10)"
            )
        return declare(input_type.dim, input_type.seq_type, input_type.type)

    def _should_shuffle(self, choice: object, is_train: bool) -> bool:
        text = str(choice).lower()
        if choice is not None and text not in _BOOLEANS:
            message = "Provider %r: should_shuffle=%s is neither on nor off; only training shuffles"
            log.warning(message, self.name, show(choice))
        return _BOOLEANS.get(text, is_train)

    def _integer_option(self, option: str, value: object) -> int:
        if not isinstance(value, Real) or value % 1 != 0:
            raise self._error(f"{option} must be a whole number, got {show(value)}")
        return int(float(value))

    def _error(self, problem: str) -> DataError:
        return DataError(f"provider {self.name!r}: {problem}")


def _accepted_by(hook: Callable[..., object], offered: dict[str, Any]) -> dict[str, Any]:
    parameters = signature(hook).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return offered
    return {name: value for name, value in offered.items() if name in parameters}


def provider(
    input_types: Types | None = None,
    should_shuffle: bool | str | None = None,
    pool_size: int = -1,
    min_pool_size: int = -1,
    can_over_batch_size: bool = True,
    calc_batch_size: Callable[[list[Any]], int] | None = None,
    cache: int = CacheType.NO_CACHE,
    check: bool = False,
    check_fail_continue: bool = False,
    init_hook: Callable[..., object] | None = None,
    *,
    bulk: bool = False,
    **others: Any,
) -> Callable[[Process], Provider]:
    """Mark `process(settings, entry)`, which yields the samples of one entry of a file list.

    Args:
        input_types: A list in slot order, or a dict by data layer name. `slots` is an older name.
            The hook's `settings.input_types` or `settings.input_type` overrides it, and
            `settings.slots` is the last resort.
        should_shuffle: None shuffles training data only.
        pool_size: The size of a shuffle buffer, in samples; -1 shuffles the entire pass.
        min_pool_size: With no `pool_size`, start once a buffer of at least this size is full.
        can_over_batch_size: Whether a batch's last sample may take it past `batch_size`.
        calc_batch_size: Gives the weight of a sample, which it sees as a list in slot order.
        cache: `CacheType.CACHE_PASS_IN_MEM` reads the data once and replays it.
        check: Also refuse ids from the declared `dim` up, and repeated sparse ids.
        check_fail_continue: With `check`, drop a bad sample instead of stopping.
        init_hook: Called once as `hook(settings, file_list=, is_train=, input_order=, **args)`,
            without any of those three keywords that it does not accept.
        bulk: The provider yields `Block`s, each with whole columns of many samples.
    """
    if inspect.isfunction(input_types):
        raise DataError("@provider needs parentheses, as in @provider(input_types=[...])")
    legacy_types = others.pop("slots", None)
    options = {
        "should_shuffle": should_shuffle,
        "pool_size": pool_size,
        "min_pool_size": min_pool_size,
        "can_over_batch_size": can_over_batch_size,
        "calc_batch_size": calc_batch_size,
        "cache": cache,
        "check": check,
        "check_fail_continue": check_fail_continue,
        "bulk": bulk,
    }
    for name in others:
        guess = nearest(name, [*options, "input_types", "init_hook"])
        hint = f"; did you mean {guess!r}?" if guess else ""
        log.warning("@provider has no argument %r, and ignores it%s", name, hint)
    types = legacy_types if input_types is None else input_types
    return lambda process: Provider(process, types, init_hook, options)


def find_provider(spec: DataSource, folders: Sequence[Path]) -> Provider:
    """The provider that `spec` names, imported if need be."""
    found = _import(spec, spec.obj, folders) if isinstance(spec.obj, str) else spec.obj
    if not isinstance(found, Provider):
        name = getattr(found, "__name__", spec.obj)
        raise _spec_error(spec, f"{show(name)} is not a provider; decorate it with @provider(...)")
    return found


def _import(spec: DataSource, name: str, folders: Sequence[Path]) -> object:
    if not spec.module:
        raise _spec_error(spec, f"no module is given for the provider {name!r}")
    try:
        module = importlib.import_module(spec.module)
    except USER_ERRORS as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing is None or not f"{spec.module}.".startswith(f"{missing}."):
            raise user_error(f"importing the provider module {spec.module!r}", error) from error
        problem = f"there is no module {spec.module!r} in {_folder_list(folders)}"
        dotted = spec.module.removesuffix(".py").replace("/", ".")
        hint = f"; write it as for an import: {dotted!r}" if dotted != spec.module else ""
        raise _spec_error(spec, problem + hint) from None
    if not hasattr(module, name):
        providers = [key for key, value in vars(module).items() if isinstance(value, Provider)]
        guess = nearest(name, providers)
        hint = f"did you mean {guess!r}?" if guess else f"its providers are {providers}"
        path = getattr(module, "__file__", None) or spec.module
        raise _spec_error(spec, f"{path} has no provider {name!r}; {hint}")
    return getattr(module, name)


def find_entries(spec: DataSource, folders: Sequence[Path]) -> list[str]:
    """The entries of the list. They and the list are looked for in `folders`, in order."""
    entries, folders = list_entries(spec, folders)
    found = (find_entry(entry, folders) for entry in entries)
    return [str(entry) if isinstance(entry, CommandLinePath) else entry for entry in found]


def list_entries(spec: DataSource, folders: Sequence[Path]) -> tuple[list[str], Sequence[Path]]:
    """As written, and where to look for them: for a list in the working directory, only there."""
    if not isinstance(spec.files, str):
        return list(spec.files), folders
    order = search_order(spec.files, folders)
    base_folder = next((folder for folder in order if os.path.exists(folder / spec.files)), None)
    if base_folder is None:
        raise _spec_error(spec, f"there is no file list {spec.files!r} in {_folder_list(folders)}")
    try:
        lines = (base_folder / spec.files).read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise _spec_error(
            spec, f"cannot read the file list {spec.files!r}: {error.strerror}"
        ) from None
    except UnicodeDecodeError:
        problem = f"the file list {spec.files!r} is not UTF-8 text with a data file on each line"
        raise _spec_error(spec, problem) from None
    # A provider that makes its own data is given a list of one blank line, to be called once.
    entries = list(filter(None, map(str.strip, lines))) or [""] * (lines != [""])
    return entries, [base_folder] if base_folder == Path.cwd() else folders


def _folder_list(folders: Sequence[Path]) -> str:
    return " or ".join(dict.fromkeys(str(folder.resolve()) for folder in folders))


def _spec_error(spec: DataSource, problem: str) -> DataError:
    return DataError(f"{spec.place}: {problem}" if spec.place else problem)

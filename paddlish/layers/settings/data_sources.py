"""Where a model's data comes from, and which layers are its inputs and outputs."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from paddlish.errors import ConfigError
from paddlish.graph.settings import BUILT_IN_MODULE, DataSource
from paddlish.layers.core.arguments import as_list, instance_arg
from paddlish.layers.core.layer_builder import Layers, check_layer
from paddlish.layers.core.model_builder import LayerOutput, current_builder

__all__ = ["define_py_data_sources2", "inputs", "outputs"]


def define_py_data_sources2(
    train_list: str | Sequence[str] | None,
    test_list: str | Sequence[str] | None,
    module: str | Sequence[str] | None,
    obj: str | Callable[..., Any] | Sequence[str | Callable[..., Any]],
    args: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
) -> None:
    """Name the provider `obj` of `module`, and the files that it reads to train and to test.

    A list is the name of a text file with an entry on each line, or the entries themselves.
    `module`, `obj` and `args` may each be a pair: one for training and one for testing.
    """
    builder = current_builder()

    def source(files: Any, split: int) -> DataSource | None:
        earlier = (builder.train_data, builder.test_data)[split]
        if (given := builder.given_entries[split]) is not None and (files or not earlier):
            files = given or None
        if files is None:
            return None
        own_module, own_obj, own_args = (_for_split(value, split) for value in (module, obj, args))
        if not isinstance(own_args, Mapping | None):
            raise ConfigError(
                f"args must be a dict of keywords for the provider's init_hook, got {own_args!r}"
            )
        if not isinstance(files, str | os.PathLike | list | tuple):
            raise ConfigError(
                f"a list of data must be a file name or a list of entries, got {files!r}"
            )
        entries: Any = tuple(files) if isinstance(files, list | tuple) else os.fspath(files)
        if own_module == BUILT_IN_MODULE:
            mark = builder.with_origin
            entries = mark(entries) if isinstance(entries, str) else tuple(map(mark, entries))
        return DataSource(entries, own_module, own_obj, dict(own_args or {}), builder.place())

    builder.train_data = source(train_list, 0) or builder.train_data
    builder.test_data = source(test_list, 1) or builder.test_data


def _for_split(value: Any, split: int) -> Any:
    return value[split] if isinstance(value, list | tuple) and len(value) == 2 else value


def inputs(layers: Layers, *more: LayerOutput) -> None:
    """Fix the order of a provider's slots. By default it is that in which `outputs` meets them."""
    Inputs(*(check_layer(layer, "inputs()").name for layer in [*as_list(layers), *more]))


def outputs(layers: Layers, *more: LayerOutput) -> None:
    """Name the model's outputs. The reported cost is the sum of all their values."""
    builder = current_builder()
    builder.outputs += [
        (check_layer(layer, "outputs()"), builder.place()) for layer in [*as_list(layers), *more]
    ]


def Inputs(*names: str) -> None:
    """Like `inputs`, by name. The layers may come later."""
    builder = current_builder()
    builder.inputs += [
        (instance_arg(name, str, "each of Inputs", "a name"), builder.place()) for name in names
    ]


def Outputs(*names: str) -> None:
    """Like `outputs`, by name. The layers may come later."""
    builder = current_builder()
    builder.outputs += [
        (instance_arg(name, str, "each of Outputs", "a name"), builder.place()) for name in names
    ]

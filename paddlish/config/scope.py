"""The parts of Paddle that paddlish does not support, and the errors that name them."""

OTHER_APIS = {
    "paddle.v2": "the v2 API",
    "paddle.fluid": "the Fluid API",
    "paddle.proto": "the protobuf form of configs",
    "paddle.trainer.PyDataProviderWrapper": "the provider interface of the PyData style",
    "paddle.trainer.recurrent_units": "part of the raw Layer(...) style",
}

REPLACED_MODULES = {
    "paddle.utils.image_multiproc": "paddle.utils.image_util, with --data_workers",
    "paddle.utils.merge_model": "paddlish merge_model",
    "paddle.utils.dump_v2_config": "paddlish dump_config",
    "paddle.utils.predefined_net": "the networks of paddle.trainer_config_helpers",
    "paddle.utils.show_pb": "paddlish dump_config",
    "paddle.utils.torch2paddle": "ParamAttr(initial_value=...)",
    "py_paddle.util": "py_paddle.DataProviderConverter",
}
# fmt: off
RAW_STYLE_NAMES = frozenset({
    "Bias", "Evaluator", "FullMatrixProjection", "Input", "Layer", "Memory", "Parameter",
    "ProtoData", "PyData", "RecurrentLayerGroupBegin", "SimpleData", "TestData", "TrainData",
})
# fmt: on


def other_api_message(module: str) -> str:
    return (
        f"{module} is {OTHER_APIS[module]}, which paddlish does not support; "
        "it runs v1 configs, written with paddle.trainer_config_helpers, "
        "and providers written with paddle.trainer.PyDataProvider2"
    )


def replaced_module_message(module: str) -> str:
    return f"paddlish has no {module}; use {REPLACED_MODULES[module]}"


def raw_style_message(name: str) -> str:
    return (
        f"{name}(...) belongs to the raw Layer(...)/PyData config style, which paddlish does not "
        "support; use paddle.trainer_config_helpers, as in fc_layer and define_py_data_sources2"
    )

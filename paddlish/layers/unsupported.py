"""Names of Paddle 0.11 that a config can import, so that a call gets an error that names them."""

from typing import NoReturn

from paddlish.errors import ConfigError

_KINDS = {
    "3-D images": "img_conv3d_layer img_pool3d_layer",
    "object detection": """detection_map_evaluator detection_output_layer multibox_loss_layer
        roi_pool_layer scale_sub_region_layer""",
    "training through a beam": "BeamInput cross_entropy_over_beam",
    "other image layouts": "switch_order_layer",
}
REASONS = {name: kind for kind, names in _KINDS.items() for name in names.split()}


def refusal(name: str, kind: str) -> ConfigError:
    return ConfigError(f"{name} is for {kind}, which paddlish does not support")


class Unsupported:
    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise refusal(self._name, REASONS[self._name])

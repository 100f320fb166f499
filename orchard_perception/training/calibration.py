"""The ranges that int8 engines need, measured on training batches."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from orchard_perception.training.batches import Batch
from orchard_perception.training.objective import to_tensors

_FIRST_LAYERS = ("color8.0.block.conv", "depth32.0.conv", "backbone.0.0", "stem.0.strided.conv")

_SINGLE_IMAGES = 3  # of each batch, for a network that takes one image at a time
# DABAMNet's second layer reads the image beside features twenty times its range.
_KEPT_FINE = ("attention", "stem.1.conv", "masks.place", "boxes.box_predictor")


@torch.inference_mode()
def activation_ranges(
    network: nn.Module, batches: Iterable[Batch], one_by_one: bool
) -> dict[str, tuple[float, float]]:
    """The range that holds each layer's input in nine images out of ten."""
    extremes: dict[str, list[list[float]]] = defaultdict(list)

    def record(name: str, _: nn.Module, inputs: tuple[Tensor]) -> None:
        if inputs[0].numel():
            each = inputs[0].reshape(1 if one_by_one else len(inputs[0]), -1)
            extremes[name] += torch.stack([each.amin(1), each.amax(1)], 1).tolist()

    hooks = [
        module.register_forward_pre_hook(partial(record, name))
        for name, module in network.named_modules()
        if isinstance(module, nn.Conv2d | nn.Linear) and not name.startswith(_KEPT_FINE)
    ]
    for batch in batches:
        inputs = to_tensors(batch, torch.device("cpu"))
        for part in zip(inputs[0][:_SINGLE_IMAGES].split(1)) if one_by_one else [inputs]:
            network(*part)
    for hook in hooks:
        hook.remove()
    ranges = {}
    for name, seen in extremes.items():
        lows, highs = np.array(seen).T
        ranges[name] = float(np.quantile(lows, 0.1)), float(np.quantile(highs, 0.9))
    # The images are bytes already.
    return ranges | {name: (0.0, 1.0) for name in _FIRST_LAYERS if name in ranges}

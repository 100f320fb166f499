"""From a weights file to an OpenVINO graph for images of any size, through torch.export."""

from typing import Any

import torch
from torch.export import Dim, ExportedProgram

from orchard_perception.inference.int8 import mark_int8
from orchard_perception.inference.quiet_exporter import quiet_exporter
from orchard_perception.inference.quiet_openvino import openvino
from orchard_perception.inference.torch_engines import ByteInput
from orchard_perception.inference.weights import Weights
from orchard_perception.networks.yolofuse import DEPTH_LAYERS
from orchard_perception.records.architecture import STRIDES

_STEP_PX = STRIDES[-1]  # each side of a network's input is a multiple of it
_SAMPLE_PX = (480, 640)  # any such size would do
# torch.export takes a size of 1 for a special case. The graph itself has no such limit.
_MIN_STEPS = 2


def to_openvino(weights: Weights, inputs: int, int8: bool) -> Any:
    """`inputs` is 2 for colour and depth, else 1."""
    program = _exported(weights, inputs)
    model = openvino.convert_model(program)
    _name_by_layer(model, program)
    if int8:
        ranges = {
            layer: extremes
            for layer, extremes in weights.card.activation_ranges.items()
            if inputs == 2 or not layer.startswith(DEPTH_LAYERS)
        }
        mark_int8(model, ranges)
    return model


def _exported(weights: Weights, inputs: int) -> ExportedProgram:
    channels = (weights.card.bands, 1)[:inputs]
    samples = tuple(torch.zeros(1, *_SAMPLE_PX, count, dtype=torch.uint8) for count in channels)
    sides = {
        1: _STEP_PX * Dim("rows", min=_MIN_STEPS),
        2: _STEP_PX * Dim("columns", min=_MIN_STEPS),
    }
    network = ByteInput(weights)
    with quiet_exporter():
        return torch.export.export(network, samples, dynamic_shapes=[(sides,) * inputs])


def _name_by_layer(model: Any, program: ExportedProgram) -> None:
    """Start each operation's name with its innermost module's, as the weights file has it."""
    layers = {}
    for node in program.graph.nodes:
        if stack := node.meta.get("nn_module_stack"):
            path, _ = list(stack.values())[-1]
            layers[node.name] = path.removeprefix("network.")
    for operation in model.get_ops():
        name = operation.get_friendly_name()
        if layer := layers.get(name.partition("/")[0]):
            operation.set_friendly_name(f"{layer}/{name}")

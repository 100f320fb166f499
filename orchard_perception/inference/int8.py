"""Marks an OpenVINO graph for int8, from the ranges that training stored."""

from typing import Any

import numpy as np

from orchard_perception.inference.quiet_openvino import opset13
from orchard_perception.inference.weights import quantize
from orchard_perception.records.errors import InputError

# These only move values, so bytes pass through them as they are. Linear resizing does more.
_MOVERS = ("Concat", "MaxPool", "Interpolate", "Slice", "StridedSlice")
_PRODUCTS = ("Convolution", "GroupConvolution", "MatMul")


def mark_int8(model: Any, ranges: dict[str, tuple[float, float]]) -> None:
    """Quantise each layer's kernel, and its input at the operations that compute it.

    Tensors that are joined must share one scale, or the join would run in floating point.
    """
    groups: list[tuple[set[Any], float, float]] = []
    for node, layer in _products_of(model, set(ranges)):
        _quantize_kernel(node)
        sources, (low, high) = _sources(node.input_value(0)), ranges[layer]
        for other in [group for group in groups if group[0] & sources]:
            groups.remove(other)
            sources, low, high = sources | other[0], min(low, other[1]), max(high, other[2])
        groups.append((sources, low, high))
    for sources, low, high in groups:
        # Zero must be one of the 256 levels, since padding is made of it.
        step = max(high - min(low, 0), 1e-6) / 255
        low = step * round(min(low, 0) / step)
        limits = [np.float32(low), np.float32(low + 255 * step)] * 2
        for source in sources:
            readers = source.get_target_inputs()
            quantized = opset13.fake_quantize(source, *limits, 256)
            for reader in readers:
                reader.replace_source_output(quantized.output(0))
    model.validate_nodes_and_infer_types()


def _products_of(model: Any, wanted: set[str]) -> list[tuple[Any, str]]:
    """The convolutions and matrix products of the `wanted` layers, each with its layer."""
    products = []
    for node in model.get_ordered_ops():
        layer = node.get_friendly_name().partition("/")[0]  # as conversion.py names it
        if node.get_type_name() in _PRODUCTS and layer in wanted:
            products.append((node, layer))
    if missing := sorted(wanted - {layer for _, layer in products}):
        raise InputError(
            f"the weights hold an int8 range for the layer {missing[0]}, which the converted "
            f"network lacks ({len(missing)} in all); set precision to fp32, and report this"
        )
    return products


def _sources(tensor: Any) -> set[Any]:
    node = tensor.get_node()
    if node.get_type_name() not in _MOVERS or "linear" in node.get_attributes().get("mode", ""):
        return {tensor}
    moved = node.input_values() if node.get_type_name() == "Concat" else [node.input_value(0)]
    return set().union(*map(_sources, moved))


def _quantize_kernel(convolution: Any) -> None:
    levels, scale = quantize(convolution.input_value(1).get_node().get_data())
    kernel = opset13.multiply(opset13.convert(opset13.constant(levels), np.float32), scale)
    convolution.input(1).replace_source_output(kernel.output(0))

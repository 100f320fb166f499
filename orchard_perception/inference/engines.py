"""The choice of engine."""

import ctypes
from typing import Any, Protocol

import numpy as np

from orchard_perception.inference.options import DetectorOptions
from orchard_perception.inference.weights import Weights
from orchard_perception.records.errors import SettingsError


class Engine(Protocol):
    name: str
    resizes: bool  # it takes the colour image as the camera gave it

    def __call__(self, *images: np.ndarray) -> list[Any]:
        """The heads' maps for colour, or colour and depth, as (1, rows, columns, channels)."""


def use_cuda(device: str) -> bool:
    if device == "cpu":
        return False
    try:
        ctypes.CDLL("libcuda.so.1")  # without a driver, spare the seconds that torch takes to load
    except OSError:
        available = False
    else:
        import torch

        available = torch.cuda.is_available()
    if device == "cuda" and not available:
        raise SettingsError("device is cuda, but torch finds no CUDA GPU here; set device to auto")
    return available


def open_engine(weights: Weights, options: DetectorOptions, inputs: int) -> Engine:
    """`inputs` is 2 when the frames are expected to bring depth, else 1."""
    if options.engine == "eager":
        from orchard_perception.inference.torch_engines import EagerEngine

        return EagerEngine(weights)
    if use_cuda(options.device):
        from orchard_perception.inference.torch_engines import CudaEngine, CudaRegionEngine

        return (CudaRegionEngine if weights.card.model == "swin_mask_rcnn" else CudaEngine)(weights)
    from orchard_perception.inference.openvino_engine import OpenVinoEngine

    engine = OpenVinoEngine(weights, options.precision, options.threads)
    engine.prepare(inputs)
    return engine

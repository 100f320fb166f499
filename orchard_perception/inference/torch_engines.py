"""Engines on torch: the eager reference, and CUDA graphs."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from orchard_perception.inference.torch_steps import fitted
from orchard_perception.inference.weights import Weights
from orchard_perception.networks.blocks import fold_batch_norms
from orchard_perception.records.model_card import ModelCard
from orchard_perception.records.names import AERIAL_MODELS


class ByteInput(nn.Module):
    """The network behind the engines' inputs: one image of bytes, channels last."""

    def __init__(self, weights: Weights, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.network = fold_batch_norms(weights.network()).to(dtype).requires_grad_(False)
        self.dtype = dtype

    def forward(self, *images: Tensor) -> list[Tensor]:
        return self.network(*(image.permute(0, 3, 1, 2).to(self.dtype) / 255 for image in images))


def _for_decoding(outputs: list[Tensor], card: ModelCard) -> list[Any]:
    """OrchardNet's maps are decoded where they are."""
    if card.model == "orchardnet":
        return outputs
    return [output.contiguous().cpu().numpy() for output in outputs]


class EagerEngine:
    name, resizes = "torch fp32", False

    def __init__(self, weights: Weights) -> None:
        self._card = weights.card
        self._network = ByteInput(weights).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def __call__(self, *images: np.ndarray) -> list[Any]:
        return _for_decoding(self._network(*map(torch.from_numpy, images)), self._card)


class CudaEngine:
    """Half precision, with all kernels of one input shape replayed as one graph."""

    name = "CUDA fp16"

    def __init__(self, weights: Weights) -> None:
        self.resizes = weights.card.model not in AERIAL_MODELS
        self._card, self._network = weights.card, ByteInput(weights, torch.float16).cuda()
        self._network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._replay_for = lru_cache(4)(self._capture)

    @torch.inference_mode()
    def __call__(self, *images: np.ndarray) -> list[Any]:
        inputs, replay, outputs = self._replay_for(*(image.shape for image in images))
        for buffer, image in zip(inputs, images, strict=True):
            buffer.copy_(torch.from_numpy(image) if image.flags.writeable else torch.tensor(image))
        replay()
        return _for_decoding(outputs, self._card)

    def _run(self, color: Tensor, *depth: Tensor) -> list[Tensor]:
        color = fitted(color, self._card.input_px) if self.resizes else color
        outputs = self._network(color, *depth)
        return [output.float().contiguous() for output in outputs]

    def _capture(
        self, *shapes: tuple[int, ...]
    ) -> tuple[list[Tensor], Callable[[], None], list[Tensor]]:
        inputs = [torch.zeros(shape, dtype=torch.uint8, device="cuda") for shape in shapes]
        # cuDNN chooses its algorithms and allocates on the first runs, which a graph cannot hold.
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            for _ in range(3):
                self._run(*inputs)
            side.synchronize()
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=side):
                outputs = self._run(*inputs)
        torch.cuda.current_stream().wait_stream(side)
        return inputs, graph.replay, outputs


class CudaRegionEngine:
    """Half precision for Mask R-CNN, whose shapes follow the fruit, which no graph can replay."""

    name, resizes = "CUDA fp16", True

    def __init__(
        self, weights: Weights, device: str = "cuda", dtype: torch.dtype = torch.float16
    ) -> None:
        self._card, self._device, self._dtype = weights.card, device, dtype
        self._network = ByteInput(weights).to(device)

    @torch.inference_mode()
    def __call__(self, *images: np.ndarray) -> list[Any]:
        color = fitted(torch.tensor(images[0], device=self._device), self._card.input_px)
        with torch.autocast(self._device, self._dtype):
            return _for_decoding([output.float() for output in self._network(color)], self._card)

"""Each model's loss, as one module, which is what DistributedDataParallel must wrap."""

import torch
from torch import Tensor, nn

from orchard_perception.records.architecture import (
    DabamnetArchitecture,
    MaskRcnnArchitecture,
    YolofuseArchitecture,
)
from orchard_perception.training.batches import Batch
from orchard_perception.training.class_map_loss import class_map_loss, class_maps, crown_loss
from orchard_perception.training.orchardnet_loss import orchardnet_loss
from orchard_perception.training.recipe import Recipe
from orchard_perception.training.yolofuse_loss import detection_loss


def has_bf16(device: torch.device) -> bool:
    """In hardware, since emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def to_tensors(batch: Batch, device: torch.device) -> list[Tensor]:
    """The network's inputs."""
    color = torch.from_numpy(batch.color).to(device).permute(0, 3, 1, 2) / 255
    depth = torch.from_numpy(batch.depth[..., None]).to(device).permute(0, 3, 1, 2) / 255
    return [color, depth] if len(depth) else [color]


class Objective(nn.Module):
    def __init__(self, network: nn.Module, recipe: Recipe, device: torch.device) -> None:
        super().__init__()
        self.network, self._recipe, self._device = network, recipe, device
        half = torch.float16 if device.type == "cuda" else torch.float32
        self.precision = torch.bfloat16 if has_bf16(device) else half
        for layer in network.modules() if device.type == "cpu" else ():
            # In bf16, oneDNN takes ten times as long over a depthwise layer's gradients.
            if isinstance(layer, nn.Conv2d) and layer.groups > 1:
                _keep_in_fp32(layer)

    def forward(self, batch: Batch, step: int) -> Tensor:
        shape = self._recipe.architecture
        with self._mixed():
            if isinstance(shape, MaskRcnnArchitecture):
                from orchard_perception.training.mask_rcnn_loss import mask_rcnn_loss

                torch.manual_seed(self._recipe.seed << 32 | step)  # it samples its regions
                return mask_rcnn_loss(self.network, batch.features or self.features(batch), batch)
            outputs = self.network(*to_tensors(batch, self._device))
        if isinstance(shape, YolofuseArchitecture):
            return detection_loss(outputs, torch.from_numpy(batch.targets).to(self._device), shape)
        if isinstance(shape, DabamnetArchitecture):
            return class_map_loss(outputs[0], class_maps(batch), self._recipe.dice_weight)
        if batch.labels is not None:
            loss = crown_loss if self._recipe.model == "la_dpv3" else class_map_loss
            return loss(outputs[0], batch.labels, self._recipe.dice_weight)
        return orchardnet_loss(outputs, batch)

    def features(self, batch: Batch) -> list[Tensor]:
        with self._mixed():
            levels = self.network.get_submodule("backbone")(*to_tensors(batch, self._device))
        return [level.to(self.precision) for level in levels]

    def _mixed(self) -> torch.autocast:
        is_half = self.precision != torch.float32
        return torch.autocast(self._device.type, self.precision if is_half else None, is_half)


def _keep_in_fp32(convolution: nn.Conv2d) -> None:
    plain = torch.autocast("cpu", enabled=False)(convolution.forward)
    convolution.forward = lambda input: plain(input.float()).to(input.dtype)  # type: ignore[method-assign]

"""Mask R-CNN's backbones: colour in 0..1 to normalised features at strides 4 to 32."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from orchard_perception.networks.hub import hub_model

_WINDOW, _SHIFT = 7, 3
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class AsImagenet(nn.Module):
    """Colour in 0..1, standardised as the hub's backbones were trained on it."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        # Buffers go to the GPU with the network; a CUDA graph cannot hold a copy from the host.
        for name, values in (("mean", _IMAGENET_MEAN), ("std", _IMAGENET_STD)):
            self.register_buffer(name, torch.tensor(values)[:, None, None], persistent=False)

    def forward(self, color: Tensor) -> Tensor:
        return (color - self.mean) / self.std


def _normalised(features: Tensor, width: int) -> Tensor:
    """From channels last. Raw features have outliers that int8 could not hold."""
    return functional.layer_norm(features, (width,)).permute(0, 3, 1, 2)


class SwinBlock(nn.Module):
    """timm's layers, for images of any size: windows that pass the edge ignore what lies there."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        layer = block.get_submodule
        self.norm1, self.attn, self.norm2, self.mlp = map(layer, ("norm1", "attn", "norm2", "mlp"))
        self._lead = _WINDOW - _SHIFT if any(getattr(block, "shift_size", ())) else 0

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self._attend(self.norm1(tokens))
        return tokens + self.mlp(self.norm2(tokens))

    def _attend(self, tokens: Tensor) -> Tensor:
        attention: Any = self.attn
        images, height, width, _ = tokens.shape
        lead, heads, channels = self._lead, attention.num_heads, attention.proj.in_features
        rows, columns = ((side + lead + _WINDOW - 1) // _WINDOW for side in (height, width))
        padding = 0, 0, lead, columns * _WINDOW - width - lead, lead, rows * _WINDOW - height - lead

        def windows(values: Tensor, *parts: int) -> Tensor:
            cells = functional.pad(values, padding).reshape(
                -1, _WINDOW, columns, _WINDOW, values.shape[3]
            )
            return cells.transpose(1, 2).reshape(-1, _WINDOW**2, *parts)

        triple = windows(attention.qkv(tokens), 3, heads, channels // heads)
        query, key, value = triple.permute(2, 0, 3, 1, 4).unbind(0)
        outside = 100 * (windows(torch.ones_like(tokens[..., :1])) - 1)
        bias = attention._get_rel_pos_bias() + outside[:, None, None]
        mixed = functional.scaled_dot_product_attention(query, key, value, bias.to(query.dtype))
        mixed = (
            mixed.transpose(1, 2).reshape(-1, columns, _WINDOW, _WINDOW, channels).transpose(1, 2)
        )
        mixed = mixed.reshape(images, rows * _WINDOW, columns * _WINDOW, channels)
        return attention.proj(mixed.narrow(1, lead, height).narrow(2, lead, width))


class PatchMerging(nn.Module):
    """timm's layers, for even sides only: OpenVINO cannot convert its padding of odd ones."""

    def __init__(self, merging: nn.Module) -> None:
        super().__init__()
        self.norm, self.reduction = map(merging.get_submodule, ("norm", "reduction"))

    def forward(self, tokens: Tensor) -> Tensor:
        pairs = tokens.unflatten(2, (-1, 2)).unflatten(1, (-1, 2))
        # The pretrained weights expect each square of four tokens column by column.
        squares = pairs.permute(0, 1, 3, 4, 2, 5).flatten(3)
        return self.reduction(self.norm(squares))


class SwinTiny(nn.Module):
    widths = (96, 192, 384, 768)

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        whole = hub_model("swin_tiny_patch4_window7_224.ms_in1k", pretrained)
        self.standardise = AsImagenet()
        self.patches, self.norm = whole.patch_embed.proj, whole.patch_embed.norm
        self.stages = nn.ModuleList()
        for number, stage in enumerate(whole.layers):
            merging = PatchMerging(stage.downsample) if number else nn.Identity()
            self.stages.append(nn.Sequential(merging, *map(SwinBlock, stage.blocks)))

    def forward(self, color: Tensor) -> list[Tensor]:
        tokens, levels = self.norm(self.patches(self.standardise(color)).permute(0, 2, 3, 1)), []
        for stage, width in zip(self.stages, self.widths, strict=True):
            tokens = stage(tokens)
            levels.append(_normalised(tokens, width))
        return levels


class ResNet50(nn.Module):
    widths = (256, 512, 1024, 2048)

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        whole = hub_model("resnet50.a1_in1k", pretrained)
        self.standardise = AsImagenet()
        self.stem = nn.Sequential(whole.conv1, whole.bn1, whole.act1, whole.maxpool)
        self.stages = nn.ModuleList([whole.layer1, whole.layer2, whole.layer3, whole.layer4])

    def forward(self, color: Tensor) -> list[Tensor]:
        features, levels = self.stem(self.standardise(color)), []
        for stage, width in zip(self.stages, self.widths, strict=True):
            features = stage(features)
            levels.append(_normalised(features.permute(0, 2, 3, 1), width))
        return levels

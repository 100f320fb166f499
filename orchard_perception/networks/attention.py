"""Attention modules that reweight a feature map and keep its shape."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from orchard_perception.records.architecture import Pooling

_DCT_CELLS = 8
_POOLS: dict[Pooling, Callable[..., Tensor]] = {
    "average": torch.mean,
    "max": torch.amax,
    "min": torch.amin,
}


def _squeeze(channels: int, ratio: int) -> nn.Sequential:
    hidden = channels // ratio
    return nn.Sequential(
        nn.Linear(channels, hidden, bias=False), nn.ReLU(), nn.Linear(hidden, channels, bias=False)
    )


class CoordinateAttention(nn.Module):
    """One gate for each row and one for each column (Hou et al. 2021)."""

    def __init__(self, channels: int, ratio: int = 16) -> None:
        super().__init__()
        hidden = channels // ratio
        self.shared = nn.Sequential(
            nn.Conv1d(channels, hidden, 1, bias=False), nn.BatchNorm1d(hidden), nn.Hardswish()
        )
        self.row_gate = nn.Conv1d(hidden, channels, 1)
        self.column_gate = nn.Conv1d(hidden, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        height = features.shape[2]
        profiles = self.shared(torch.cat([features.mean(3), features.mean(2)], 2))
        rows = self.row_gate(profiles[:, :, :height]).sigmoid()
        columns = self.column_gate(profiles[:, :, height:]).sigmoid()
        return features * rows[:, :, :, None] * columns[:, :, None, :]


class SqueezeExcitation(nn.Module):
    """One gate for each channel (Hu et al. 2018)."""

    def __init__(self, channels: int, ratio: int = 16) -> None:
        super().__init__()
        self.gate = _squeeze(channels, ratio)

    def forward(self, features: Tensor) -> Tensor:
        return features * self.gate(features.mean((2, 3))).sigmoid()[:, :, None, None]


class BlockAttention(nn.Module):
    """CBAM: a gate for each channel, then one for each position (Woo et al. 2018)."""

    def __init__(
        self, channels: int, ratio: int = 4, pooling: tuple[Pooling, ...] = ("average", "max")
    ) -> None:
        super().__init__()
        self._pools = [_POOLS[name] for name in pooling]
        self.channel_gate = _squeeze(channels, ratio)
        self.position_gate = nn.Conv2d(len(pooling), 1, 7, padding=3, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        gate = self.channel_gate(self._of_channels(features))
        features = features * gate.sum(0).sigmoid()[:, :, None, None]
        summary = torch.stack([pool(features, 1) for pool in self._pools], 1)
        return features * self.position_gate(summary).sigmoid()

    def _of_channels(self, features: Tensor) -> Tensor:
        return torch.stack([pool(features, (2, 3)) for pool in self._pools])


class FrequencyAttention(BlockAttention):
    """CBAM whose channel gate sees the maximum and five DCT frequencies (LA-dpv3+)."""

    basis: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        last = _DCT_CELLS - 1
        pairs = torch.tensor([(0, 0), (last, 0), (0, last), (last / 2, last / 2), (last, last)])
        phases = (torch.arange(_DCT_CELLS) + 0.5) * torch.pi / _DCT_CELLS
        down, across = (pairs[:, :, None] * phases).cos().unbind(1)
        basis = (down[:, :, None] * across[:, None]).flatten(1).T / _DCT_CELLS**2
        self.register_buffer("basis", basis, persistent=False)

    def _of_channels(self, features: Tensor) -> Tensor:
        # On a fixed grid, so that a frequency means the same in a tile of any size.
        images, channels, height, width = features.shape
        shape = _DCT_CELLS, height // _DCT_CELLS, _DCT_CELLS, width // _DCT_CELLS
        cells = features.reshape(images, channels, *shape).mean((3, 5)).flatten(2)
        return torch.cat([(cells @ self.basis).permute(2, 0, 1), features.amax((2, 3))[None]])


class DeepChannelAttention(nn.Module):
    """CBAM's channel gate with four layers. It starts at 1, as a pretrained backbone needs."""

    def __init__(self, channels: int, ratio: int = 8) -> None:
        super().__init__()
        hidden = channels // ratio
        layers = [nn.Linear(inputs, hidden) for inputs in (channels, hidden, hidden)]
        last = nn.Linear(hidden, channels, bias=False)
        nn.init.zeros_(last.weight)
        self.gate = nn.Sequential(*(part for each in layers for part in (each, nn.ReLU())), last)

    def forward(self, features: Tensor) -> Tensor:
        gate = self.gate(features.mean((2, 3))) + self.gate(features.amax((2, 3)))
        return features * (2 * gate.sigmoid())[:, :, None, None]


class GroupEnhancement(nn.Module):
    """SGE: in each group of channels, a gate for each position (Li et al. 2019). It starts at 1."""

    def __init__(self, channels: int, groups: int = 8) -> None:
        super().__init__()
        self.gain, self.bias = nn.Parameter(torch.zeros(groups)), nn.Parameter(torch.zeros(groups))
        self._parts = groups, channels // groups

    def forward(self, features: Tensor) -> Tensor:
        grouped = features.permute(0, 2, 3, 1).unflatten(3, self._parts)
        likeness = (grouped * grouped.mean((1, 2), keepdim=True)).sum(4).float()
        likeness = likeness - likeness.mean((1, 2), keepdim=True)
        likeness = likeness * (likeness.square().mean((1, 2), keepdim=True) + 1e-5).rsqrt()
        gate = 2 * (likeness * self.gain + self.bias).sigmoid().to(features.dtype)
        return (grouped * gate[..., None]).flatten(3).permute(0, 3, 1, 2)


ATTENTIONS: dict[str, Callable[[int], nn.Module]] = {
    "ca": CoordinateAttention,
    "se": SqueezeExcitation,
    "cbam": BlockAttention,
}

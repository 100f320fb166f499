"""Attention modules that reweight a feature map and keep its shape."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from orchard_perception.records.architecture import Pooling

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
        gate = self.channel_gate(torch.stack([pool(features, (2, 3)) for pool in self._pools]))
        features = features * gate.sum(0).sigmoid()[:, :, None, None]
        summary = torch.stack([pool(features, 1) for pool in self._pools], 1)
        return features * self.position_gate(summary).sigmoid()


ATTENTIONS: dict[str, Callable[[int], nn.Module]] = {
    "ca": CoordinateAttention,
    "se": SqueezeExcitation,
    "cbam": BlockAttention,
}

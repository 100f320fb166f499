"""The processes of one run under torchrun, or this one alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed, nn

from orchard_perception.inference.engines import use_cuda


def torch_device(setting: str) -> torch.device:
    if use_cuda(setting):
        return torch.device("cuda", int(os.getenv("LOCAL_RANK", "0")))
    return torch.device("cpu")


def is_leader() -> bool:
    """The one process that validates, prints and writes."""
    return os.getenv("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    def leaders[Value](self, value: Value) -> Value:
        """The leader's `value`, in every process."""
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values)
        return values[0]

    def mean(self, value: torch.Tensor) -> float:
        total = value.detach().clone()
        if self.size > 1:
            distributed.all_reduce(total)
        return total.item() / self.size

    def sharing_gradients(self, module: nn.Module) -> Any:
        if self.size == 1:
            return module
        # A batch without fruit, or without depth, leaves whole heads unused.
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)


@contextmanager
def joined_team(device_setting: str) -> Iterator[Team]:
    device = torch_device(device_setting)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if int(os.getenv("WORLD_SIZE", "1")) == 1:
        yield Team(device)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()

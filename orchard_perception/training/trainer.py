"""One optimisation step, and the state that a killed run resumes from."""

import copy
import math
from collections import defaultdict
from typing import Any

import torch
from torch import nn

from orchard_perception.inference.weights import own_state
from orchard_perception.training.batches import Batch
from orchard_perception.training.objective import Objective
from orchard_perception.training.recipe import Recipe
from orchard_perception.training.run_folder import State
from orchard_perception.training.team import Team

_HURRY = 8
# A batch norm's statistics span about a fifth of the steps so far, until its own momentum is more.
_NORM_CATCH_UP = 5


def _optimizer(recipe: Recipe, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=recipe.momentum)
    if recipe.optimizer == "nadam":
        return torch.optim.NAdam(groups, betas=(recipe.momentum, 0.999))
    return torch.optim.AdamW(groups, betas=(recipe.momentum, 0.99), fused=True)


class Trainer:
    def __init__(
        self, network: nn.Module, recipe: Recipe, team: Team, hurried: tuple[str, ...] = ()
    ) -> None:
        """Layers whose names start with one of `hurried` learn faster than the rest."""
        self._recipe, self._team = recipe, team
        self._network = network.to(team.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.average = copy.deepcopy(self._network).eval()
        self.best = copy.deepcopy(self.average).cpu()  # of the averages so far
        self._networks = {"network": self._network, "average": self.average, "best": self.best}
        self.objective = Objective(self._network, recipe, team.device)
        self._loss = team.sharing_gradients(self.objective)
        self._momenta = {
            layer: layer.momentum
            for layer in self._network.modules()
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d) and layer.momentum
        }
        kinds = defaultdict(list)
        for name, parameter in self._network.named_parameters():
            share = recipe.backbone_rate_share if name.startswith("backbone") else 1
            share *= _HURRY if name.startswith(hurried) else 1
            if parameter.requires_grad:
                kinds[share, recipe.weight_decay * (parameter.ndim > 1)].append(parameter)
        groups = [
            {"params": members, "share": share, "weight_decay": decay}
            for (share, decay), members in kinds.items()
        ]
        self._optimizer = _optimizer(recipe, groups)
        self._scaler = torch.GradScaler(enabled=self.objective.precision == torch.float16)
        self._averaged, self._current = (
            [tensor for tensor in own_state(recipe, each).values() if tensor.is_floating_point()]
            for each in (self.average, self._network)
        )

    def step(self, batch: Batch, step: int, progress: float) -> float:
        """Learn from `batch`, `progress` (0 to 1) of the way through the run; return the loss.

        Where that is not finite, the average stays as it was.
        """
        for group in self._optimizer.param_groups:
            group["lr"] = group["share"] * learning_rate(self._recipe, progress)
        # Or a short run would end with statistics that are still partly of the starting data.
        for norm_layer, momentum in self._momenta.items():
            norm_layer.momentum = max(momentum, _NORM_CATCH_UP / (step + _NORM_CATCH_UP))
        loss = self._loss(batch, step)
        self._optimizer.zero_grad()
        self._scaler.scale(loss).backward()
        self._scaler.unscale_(self._optimizer)
        norm = nn.utils.clip_grad_norm_(self._network.parameters(), 1.0, foreach=True)
        mean = self._team.mean(loss)
        # In fp16 the scaler overflows on purpose, and skips those steps itself.
        if not math.isfinite(mean) or not (self._scaler.is_enabled() or norm.isfinite()):
            return math.nan
        self._scaler.step(self._optimizer)
        self._scaler.update()
        torch._foreach_lerp_(self._averaged, self._current, max(0.002, 20 / (step + 20)))
        return mean

    def keep_average(self) -> None:
        self.best.load_state_dict(self.average.state_dict())

    def state(self) -> State:
        groups = {name: own_state(self._recipe, each) for name, each in self._networks.items()}
        for index, state in self._optimizer.state_dict()["state"].items():
            groups[str(index)] = state
        return {
            f"{group}/{name}": tensor.contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }

    def resume(self, tensors: State) -> None:
        groups: dict[str, State] = defaultdict(dict)
        for key, tensor in tensors.items():
            group, _, name = key.partition("/")
            groups[group][name] = tensor
        for name, each in self._networks.items():
            each.load_state_dict(each.state_dict() | groups.pop(name, {}))
        state = {int(index): members for index, members in groups.items()}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state})
        # The fused optimiser pairs elements by address, so moments need their parameter's layout.
        for parameter, moments in self._optimizer.state.items():
            for name in moments.keys() & {"exp_avg", "exp_avg_sq"}:
                moments[name] = torch.empty_like(parameter).copy_(moments[name])


def learning_rate(recipe: Recipe, progress: float) -> float:
    """A straight rise from the floor, then half a cosine back to it."""
    warmup = recipe.warmup_share
    falling = (1 + math.cos(math.pi * (progress - warmup) / (1 - warmup))) / 2
    height = progress / warmup if progress < warmup else falling
    return recipe.floor_learning_rate + height * (recipe.learning_rate - recipe.floor_learning_rate)

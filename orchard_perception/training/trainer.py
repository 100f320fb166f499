"""One optimisation step, and the state that a killed run resumes from."""

import copy
import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from orchard_perception.inference.engines import use_cuda
from orchard_perception.inference.weights import own_state
from orchard_perception.records.architecture import (
    DabamnetArchitecture,
    MaskRcnnArchitecture,
    YolofuseArchitecture,
)
from orchard_perception.records.errors import InputError, one_line
from orchard_perception.records.files import replacing
from orchard_perception.training.batches import Batch
from orchard_perception.training.class_map_loss import class_map_loss, class_maps, crown_loss
from orchard_perception.training.orchardnet_loss import orchardnet_loss
from orchard_perception.training.recipe import Recipe
from orchard_perception.training.yolofuse_loss import detection_loss

CHECKPOINT_FORMAT = "1"


def torch_device(setting: str) -> torch.device:
    return torch.device("cuda" if use_cuda(setting) else "cpu")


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


def _keep_in_fp32(convolution: nn.Conv2d) -> None:
    plain = torch.autocast("cpu", enabled=False)(convolution.forward)
    convolution.forward = lambda input: plain(input.float()).to(input.dtype)  # type: ignore[method-assign]


def _optimizer(recipe: Recipe, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=recipe.momentum)
    if recipe.optimizer == "nadam":
        return torch.optim.NAdam(groups, betas=(recipe.momentum, 0.999))
    return torch.optim.AdamW(groups, betas=(recipe.momentum, 0.99), fused=True)


class Trainer:
    def __init__(self, network: nn.Module, recipe: Recipe, device: torch.device) -> None:
        self._recipe, self._device = recipe, device
        self._network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.average = copy.deepcopy(self._network).eval()
        self._networks = {"network": self._network, "average": self.average}
        for layer in self._network.modules() if device.type == "cpu" else ():
            # In bf16, oneDNN takes ten times as long over a depthwise layer's gradients.
            if isinstance(layer, nn.Conv2d) and layer.groups > 1:
                _keep_in_fp32(layer)
        kinds = defaultdict(list)
        for name, parameter in self._network.named_parameters():
            share = recipe.backbone_rate_share if name.startswith("backbone") else 1
            if parameter.requires_grad:
                kinds[share, recipe.weight_decay * (parameter.ndim > 1)].append(parameter)
        groups = [
            {"params": members, "share": share, "weight_decay": decay}
            for (share, decay), members in kinds.items()
        ]
        self._optimizer = _optimizer(recipe, groups)
        self._averaged, self._current = (
            [tensor for tensor in own_state(recipe, each).values() if tensor.is_floating_point()]
            for each in (self.average, self._network)
        )
        self._bf16 = has_bf16(device)
        self.steps = 0
        self.seconds = 0.0

    def step(self, batch: Batch, progress: float) -> float:
        """Learn from `batch`, `progress` (0 to 1) of the way through the run; return the loss."""
        for group in self._optimizer.param_groups:
            group["lr"] = group["share"] * learning_rate(self._recipe, progress)
        loss = self._loss(batch)
        self._optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._network.parameters(), 1.0, foreach=True)
        self._optimizer.step()
        self.steps += 1
        torch._foreach_lerp_(self._averaged, self._current, max(0.002, 20 / (self.steps + 19)))
        return loss.item()

    def _loss(self, batch: Batch) -> Tensor:
        shape = self._recipe.architecture
        with torch.autocast(self._device.type, torch.bfloat16, self._bf16):
            if isinstance(shape, MaskRcnnArchitecture):
                from orchard_perception.training.mask_rcnn_loss import mask_rcnn_loss

                torch.manual_seed(self._recipe.seed << 32 | self.steps)  # it samples its regions
                return mask_rcnn_loss(self._network, batch.features or self.features(batch), batch)
            outputs = self._network(*to_tensors(batch, self._device))
        if isinstance(shape, YolofuseArchitecture):
            return detection_loss(outputs, torch.from_numpy(batch.targets).to(self._device), shape)
        if isinstance(shape, DabamnetArchitecture):
            return class_map_loss(outputs[0], class_maps(batch), self._recipe.dice_weight)
        if batch.labels is not None:
            loss = crown_loss if self._recipe.model == "la_dpv3" else class_map_loss
            return loss(outputs[0], batch.labels, self._recipe.dice_weight)
        return orchardnet_loss(outputs, batch)

    def features(self, batch: Batch) -> list[Tensor]:
        with torch.autocast(self._device.type, torch.bfloat16, self._bf16):
            levels = self._network.get_submodule("backbone")(*to_tensors(batch, self._device))
        return [level.bfloat16() if self._bf16 else level for level in levels]

    def save(self, path: Path, run: str) -> None:
        """`run` describes the recipe and data, so that only the same run resumes from here."""
        groups = {name: own_state(self._recipe, each) for name, each in self._networks.items()}
        for index, state in self._optimizer.state_dict()["state"].items():
            groups[str(index)] = state
        tensors = {
            f"{group}/{name}": tensor.contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        position = json.dumps({"steps": self.steps, "seconds": self.seconds})
        with replacing(path) as draft:
            save_file(tensors, draft, {"format": CHECKPOINT_FORMAT, "run": run, "at": position})

    def resume(self, path: Path, run: str) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key)
        except SafetensorError as error:
            raise InputError(f"{path} is damaged ({one_line(error)}); remove it") from None
        if metadata.get("run") != run:
            raise InputError(
                f"{path} belongs to a run with another recipe or other data; choose another --out"
            )
        for name, each in self._networks.items():
            each.load_state_dict(each.state_dict() | groups.pop(name))
        state = {int(index): members for index, members in groups.items()}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state})
        # The fused optimiser pairs elements by address, so moments need their parameter's layout.
        for parameter, moments in self._optimizer.state.items():
            for name in moments.keys() & {"exp_avg", "exp_avg_sq"}:
                moments[name] = torch.empty_like(parameter).copy_(moments[name])
        position = json.loads(metadata["at"])
        self.steps, self.seconds = position["steps"], position["seconds"]


def learning_rate(recipe: Recipe, progress: float) -> float:
    """A straight rise from the floor, then half a cosine back to it."""
    warmup = recipe.warmup_share
    falling = (1 + math.cos(math.pi * (progress - warmup) / (1 - warmup))) / 2
    height = progress / warmup if progress < warmup else falling
    return recipe.floor_learning_rate + height * (recipe.learning_rate - recipe.floor_learning_rate)

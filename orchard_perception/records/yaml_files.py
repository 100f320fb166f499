"""YAML files. The launch files use this from ROS's own Python, so it needs PyYAML alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from orchard_perception.records.errors import SettingsError, one_line
from orchard_perception.records.limits import LARGEST_YAML, check_file_size
from orchard_perception.records.names import ALL_MODELS

_SECTION = "ros__parameters"
_OUR_NODES = ("**", "*", *ALL_MODELS, "fruit_map", "bag_player")


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        check_file_size(path, LARGEST_YAML)
        values = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise SettingsError(
            f"cannot read {path}: {one_line(error)}; give the path of a valid YAML file"
        ) from None
    if not isinstance(values, dict | None):
        raise SettingsError(f"{path} holds no settings; write them as 'name: value' lines")
    return values or {}


def read_parameters(path: Path) -> dict[str, Any]:
    """Settings by dotted name, from a ROS parameter file or from plain 'name: value' lines."""
    values = read_yaml(path)
    entries = list(_flatten(values, ()))
    if not any(_SECTION in names for names, _ in entries):
        return dotted(values)
    ours = {}
    for names, value in entries:
        if _SECTION not in names[1:]:
            raise SettingsError(f"{path}: move '{names[-1]}' under a node's '{_SECTION}:'")
        at = names.index(_SECTION, 1)
        if names[at - 1].split("/")[-1] in _OUR_NODES:
            ours[".".join(names[at + 1 :])] = value
    if not ours:
        raise SettingsError(f"{path} has no section for our nodes; head it with '/**:'")
    return ours


def dotted(values: dict[str, Any]) -> dict[str, Any]:
    return {".".join(names): value for names, value in _flatten(values, ())}


def _flatten(
    values: dict[Any, Any], above: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, (*above, str(name)))
        else:
            yield (*above, str(name)), value

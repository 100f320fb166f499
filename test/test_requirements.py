"""What pip is told, and what `make setup` installs."""

import re
from importlib.metadata import requires

import pytest
from packaging.requirements import Requirement
from support import REPOSITORY

RANGES = {each.name: each.specifier for each in map(Requirement, requires("orchard_perception"))}


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("numpy", "1.26.4"),  # Jazzy's
        ("torch", "2.8.0a0+5228986c39.nv25.6"),  # NVIDIA's
        ("torchvision", "0.22.0a0+95f10a4e"),
    ],
)
def test_pip_leaves_a_robots_own_builds_in_place(name, version):
    assert RANGES[name].contains(version)


@pytest.mark.parametrize("distro", ["kilted", "jazzy"])
def test_each_lock_pins_every_requirement_and_holds_nothing_but_names_and_versions(distro):
    text = (REPOSITORY / "tools" / "requirements" / f"{distro}.txt").read_text()
    lines = [line for line in text.splitlines() if not line.startswith("#")]
    assert all(re.fullmatch(r"[\w-]+==[\w.]+", line) for line in lines) and "/" not in text
    pins = dict(line.split("==") for line in lines)
    assert [name for name, allowed in RANGES.items() if pins[name] not in allowed] == []

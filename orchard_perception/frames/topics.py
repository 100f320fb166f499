"""Which topics of a bag are the camera's, judged by type and content."""

from collections.abc import Callable
from itertools import takewhile
from operator import eq
from typing import Any

from orchard_perception.frames.bag import Recording
from orchard_perception.frames.decoding import DEPTH_ENCODINGS, encoding_of
from orchard_perception.frames.messages import CAMERA_INFO, COMPRESSED_IMAGE, IMAGE
from orchard_perception.records.errors import InputError
from orchard_perception.records.presets import Topics


def find_topics(bag: Recording, named: Topics, color_only: bool = False) -> Topics:
    """The camera's topics. Those that `named` leaves empty are found."""
    images, infos = (
        _first_messages(bag, (IMAGE, COMPRESSED_IMAGE)),
        _first_messages(bag, (CAMERA_INFO,)),
    )
    depths = {
        topic: message
        for topic, message in images.items()
        if encoding_of(message) in DEPTH_ENCODINGS
        or ("depth" in topic.lower() and not _has_color(message))
    }
    colors = {topic: message for topic, message in images.items() if topic not in depths}

    def is_raw(topic: str) -> bool:
        return bag.types[topic] == IMAGE

    color = _choose(
        bag,
        "color",
        named.color,
        images if named.color else colors,
        lambda topic: (_has_color(colors[topic]), not topic.endswith("overlay"), is_raw(topic)),
    )
    if color_only:
        return Topics(color, "", "", "")
    frame_id = images[color].header.frame_id

    def nearness(topic: str, to: str = color) -> int:
        return sum(takewhile(bool, map(eq, topic.split("/"), to.split("/"))))

    depth = _choose(
        bag,
        "depth",
        named.depth,
        images if named.depth else depths,
        lambda topic: (
            encoding_of(depths[topic]) in DEPTH_ENCODINGS,
            "depth" in topic.lower(),
            depths[topic].header.frame_id == frame_id,
            nearness(topic),
            is_raw(topic),
        ),
    )
    info = _choose(
        bag,
        "info",
        named.info,
        infos,
        lambda topic: (nearness(topic), infos[topic].header.frame_id == frame_id, -len(topic)),
    )

    def fitness(topic: str) -> tuple[bool, int, bool, int]:
        fits = infos[topic].header.frame_id in ("", images[depth].header.frame_id)
        return fits, nearness(topic, depth), topic == info, -len(topic)

    if named.depth_info:
        return Topics(color, depth, info, _choose(bag, "depth_info", named.depth_info, infos, len))
    depth_info = max(infos, key=fitness)
    return Topics(color, depth, info, "" if depth_info == info else depth_info)


def _first_messages(bag: Recording, types: tuple[str, ...]) -> dict[str, Any]:
    topics = [topic for topic, kind in bag.types.items() if kind in types]
    firsts = (next(bag.messages([topic]), None) for topic in topics)
    return {first[0]: first[2] for first in firsts if first}


def _has_color(message: Any) -> bool:
    return not encoding_of(message).startswith(("mono", "8UC1"))


def _choose(
    bag: Recording, role: str, named: str, candidates: dict[str, Any], rank: Callable[[str], Any]
) -> str:
    what = {"color": "colour images", "depth": "depth images"}.get(role, "CameraInfo")
    if named in candidates:
        return named
    if named or not candidates:
        present = ", ".join(sorted(bag.types)[:20]) or "no messages"
        missing = (
            f"no {what} on {named}; correct the name" if named else f"no {what}; record them too"
        )
        notes = "; ".join([f"it has {present}", *bag.troubles])
        raise InputError(f"{bag.name} has {missing} ({notes})")
    best = max(map(rank, candidates))
    first, *others = sorted(topic for topic in candidates if rank(topic) == best)
    if others:
        raise InputError(
            f"{bag.name} has {what} on {first} and {', '.join(others)}; "
            f"choose with --{role}-topic or the setting {role}_topic"
        )
    return first

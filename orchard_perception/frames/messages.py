"""The standard messages, from and to their bytes. They are the same in every distro."""

from functools import cache
from typing import Any

import zstandard
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from orchard_perception.records.limits import LARGEST_FILE

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
CAMERA_INFO, TRANSFORMS = "sensor_msgs/msg/CameraInfo", "tf2_msgs/msg/TFMessage"


@cache
def typestore(is_ros1: bool) -> Typestore:
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
    transforms = typestore(False).fielddefs[TRANSFORMS] if is_ros1 else store.fielddefs[TRANSFORMS]
    store.register({TRANSFORMS: transforms, "tf/msg/tfMessage": transforms})
    return store


def deserialize(data: bytes, kind: str, is_ros1: bool) -> Any:
    if is_ros1:
        return typestore(True).deserialize_ros1(data, kind)
    return typestore(False).deserialize_cdr(as_sent(data, kind, False), kind)


def as_sent(data: bytes, kind: str, is_ros1: bool) -> bytes:
    """A recorded message as ROS 2 sends it."""
    if is_ros1:
        # ROS 2's definitions, since ROS 1's would keep the header's sequence number.
        return bytes(typestore(False).ros1_to_cdr(data, kind))
    if data[:4] != zstandard.FRAME_HEADER:  # no CDR begins like this
        return bytes(data)
    if zstandard.frame_content_size(data) > LARGEST_FILE:
        raise ValueError("it claims over 1 GiB")
    return zstandard.decompress(data, LARGEST_FILE)

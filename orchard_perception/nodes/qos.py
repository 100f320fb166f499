"""Every choice of QoS."""

from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

RESULTS = QoSProfile(depth=10)
IMAGES = QoSProfile(depth=2)
PLAYBACK = QoSProfile(depth=10)
CHANGES = QoSProfile(depth=1000)  # each message counts, and they come in bursts
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
TF = QoSProfile(depth=100)
TF_STATIC = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def for_input(publishers: list[Any], may_be_latched: bool) -> QoSProfile:
    """The strongest that all `publishers` offer.

    A reliable reader hears nothing from a best-effort writer, and a best-effort one loses images.
    """
    offers = [publisher.qos_profile for publisher in publishers]
    if any(offer.reliability == ReliabilityPolicy.BEST_EFFORT for offer in offers):
        return QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
    if may_be_latched and {offer.durability for offer in offers} == {
        DurabilityPolicy.TRANSIENT_LOCAL
    }:
        return QoSProfile(depth=5, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    return QoSProfile(depth=5)

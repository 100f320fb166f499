"""The entry point of every node."""

import sys
from contextlib import suppress
from typing import Any

from orchard_perception.nodes.context import ros_executor
from orchard_perception.records.errors import OrchardError
from orchard_perception.records.interrupts import interrupt_on_signals
from orchard_perception.records.names import AERIAL_MODELS
from orchard_perception.records.process import keep_freed_memory

_WAKE_S = 0.2  # Python handles a signal only between waits


def main(executable: str) -> None:
    keep_freed_memory()
    interrupt_on_signals()
    try:
        with suppress(KeyboardInterrupt), ros_executor() as executor:
            _run(executable, executor)
    except OrchardError as error:
        sys.exit(f"error: {error}")


def _run(executable: str, executor: Any) -> None:
    # Each node imports only its own libraries.
    node: Any
    if executable == "bag_player":
        from orchard_perception.nodes.bag_player import BagPlayer

        executor.add_node(node := BagPlayer(executable))
        node.play(executor)
        return
    if executable == "fruit_map":
        from orchard_perception.nodes.map_node import MapNode

        executor.add_node(node := MapNode(executable))
    elif executable in AERIAL_MODELS:
        from orchard_perception.nodes.aerial_node import AerialNode

        executor.add_node(node := AerialNode(executable))
    else:
        from orchard_perception.nodes.fruit_node import FruitNode

        executor.add_node(node := FruitNode(executable))
    try:
        node.start()
        while True:
            executor.spin_once(_WAKE_S)
    finally:
        node.stop()


if __name__ == "__main__":
    main(sys.argv.pop(1))

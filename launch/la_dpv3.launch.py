"""LA-dpv3+ on a camera or a bag. `ros2 launch --show-args` lists the arguments."""

from orchard_perception.nodes.launching import describe


def generate_launch_description():
    return describe("la_dpv3")

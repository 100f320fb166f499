"""DeepLab CA-SGE on a camera or a bag. `ros2 launch --show-args` lists the arguments."""

from orchard_perception.nodes.launching import describe


def generate_launch_description():
    return describe("deeplab_ca_sge")

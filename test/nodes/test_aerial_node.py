import numpy as np
from rclpy.serialization import serialize_message
from rosbags.rosbag2 import Writer
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from support import TYPES, planted
from vision_msgs.msg import Detection2DArray, LabelInfo

from orchard_perception.api import Settings, Surveyor
from orchard_perception.frames.decoding import decode_bands
from orchard_perception.nodes import fruit_messages, qos

COLOR, CENTERS = planted()
MESSAGE = fruit_messages.image(Header(frame_id="nadir"), COLOR, "rgb8")


def test_crowns_and_trees_are_those_of_the_python_api(robot):
    classes, overlays = robot.listen(Image, "classes"), robot.listen(Image, "overlay")
    trees = robot.listen(Detection2DArray, "trees")
    robot.start("la_dpv3", device="cpu")
    robot.until(
        lambda: "set pixel_size_m" in robot.status("la_dpv3")["message"] and trees,
        lambda: robot.send({"color/image": MESSAGE}),
    )
    assert not robot.set_parameter("la_dpv3", "pixel_size_m", -1.0)
    assert robot.set_parameter("la_dpv3", "pixel_size_m", 0.1)
    later = fruit_messages.image(Header(frame_id="later"), COLOR, "rgb8")
    robot.until(
        lambda: all(
            heard and heard[-1].header == later.header for heard in (classes, overlays, trees)
        ),
        lambda: robot.send({"color/image": later}),
    )
    expected, _ = Surveyor(Settings(model="la_dpv3", device="cpu")).process(COLOR, 0.1)
    assert classes[-1].encoding == "mono8" and bytes(classes[-1].data) == expected.tobytes()
    assert len(trees[-1].detections) == len(CENTERS) and overlays[-1].data != later.data


def test_a_bag_of_colour_alone_plays_and_a_late_listener_gets_the_names(robot, tmp_path):
    with Writer(tmp_path / "flight", version=8) as writer:
        connection = writer.add_connection("/drone/image", "sensor_msgs/msg/Image", typestore=TYPES)
        writer.write(connection, 1, serialize_message(MESSAGE))
    classes, infos, model = robot.listen(Image, "classes"), [], "deeplab_ca_sge"
    robot.start(model, "bag_player", model=model, bag=str(tmp_path / "flight"))
    robot.until(lambda: classes)
    robot.create_subscription(LabelInfo, "label_info", infos.append, qos.LATCHED)
    names = {entry.class_id: entry.class_name for entry in robot.until(lambda: infos)[0].class_map}
    assert set(classes[0].data) <= set(names) and "vegetation" in names.values()


def test_a_multispectral_image_keeps_its_bands():
    bands = np.arange(60, dtype=np.uint16).reshape(3, 4, 5) * 1000
    assert np.array_equal(decode_bands(fruit_messages.image(Header(), bands, "16UC5")), bands)

"""Bags as recorders, and power failures, leave them."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from recordings import camera_info, image, timeline, write
from support import DATA, PINHOLE, TYPES, needs_data

from orchard_perception.api import OrchardError, open_frames
from orchard_perception.frames.bag import Bag
from orchard_perception.frames.decoding import decode_color, decode_depth

FORMS = [
    ("a.bag", "", None),
    ("a.bag", "", "LZ4"),
    ("a", "SQLITE3", None),
    ("a", "SQLITE3", "MESSAGE"),
    ("a", "SQLITE3", "FILE"),
    ("a", "MCAP", None),
    ("a", "MCAP", "STORAGE"),
    ("a", "MCAP", "FILE"),
]


def pixels(number):
    rng = np.random.default_rng(number)
    return rng.integers(0, 256, (480, 640, 3), np.uint8), rng.integers(
        500, 900, (480, 640), np.uint16
    )


def record(path, frames, *form, first=0):
    ros1 = path.suffix == ".bag"

    def entries():
        for number in range(first, first + frames):
            color, millimetres = pixels(number)
            messages = {
                "/color/camera_info": camera_info(PINHOLE, ros1=ros1),
                "/color/image": image(color, "rgb8", ros1=ros1),
                "/depth/image": image(millimetres, "16UC1", ros1=ros1),
            }
            yield from timeline(messages, first=number)

    write(path, entries(), *form)
    return path if ros1 else next(path.glob(f"{path.name}*"))


def read(path):
    """Each frame's number, after checking that it is whole, and the warnings."""
    with open_frames(path) as source:
        frames = list(source)
    numbers = [round(frame.origin.stamp_ns * 30e-9) - 30 for frame in frames]
    for frame, (color, millimetres) in zip(frames, map(pixels, numbers), strict=True):
        assert np.array_equal(frame.color, color) and np.allclose(frame.depth_m, millimetres / 1000)
    return numbers, source.warnings


@pytest.mark.parametrize(("name", "storage", "compression"), FORMS)
def test_a_bag_gives_all_it_holds_whole_or_cut_short(tmp_path, name, storage, compression):
    file = record(tmp_path / name, 6, storage, compression)
    assert read(tmp_path / name) == ([*range(6)], [])
    with Bag(tmp_path / name) as bag:
        _, _, sent = next(bag.serialized(["/color/image"]))
    assert np.array_equal(
        decode_color(TYPES.deserialize_cdr(sent, "sensor_msgs/msg/Image")), pixels(0)[0]
    )

    file.write_bytes(file.read_bytes()[: file.stat().st_size * 6 // 10])
    numbers, warnings = read(tmp_path / name)
    assert numbers in ([0, 1], [0, 1, 2]) and f"{file.name} is cut short" in warnings[0]


@pytest.mark.parametrize(("name", "storage", "compression"), FORMS[::3])
def test_split_parts_without_metadata_are_read_in_order(tmp_path, name, storage, compression):
    (folder := tmp_path / "row #1?").mkdir()
    for first, number in enumerate((8, 9, 10)):
        (scratch := tmp_path / str(number)).mkdir()
        file = record(scratch / name, 1, storage, compression, first=first)
        file.rename(folder / f"row_{number}{file.suffix}")
    assert read(folder) == ([0, 1, 2], [])
    next(folder.glob("row_9.*")).unlink()
    assert read(folder) == ([0, 2], ["1 of the bag's parts are missing; the others were used"])
    listed = "rosbag2_bagfile_information: {relative_file_paths: [a, b, c, d]}"
    (folder / "metadata.yaml").write_text(listed)
    assert read(folder)[1][0].startswith("2 of")


def test_a_bag_of_humble_is_read_although_it_defines_no_types(tmp_path):
    file = record(tmp_path / "a", 3, "SQLITE3")
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.execute("DROP TABLE message_definitions")
        database.execute("ALTER TABLE topics DROP COLUMN type_description_hash")
        database.execute("UPDATE schema SET schema_version = 3, ros_distro = 'humble'")
        database.execute("DELETE FROM metadata")
    listed = f"rosbag2_bagfile_information: {{version: 5, relative_file_paths: [{file.name}]}}"
    (file.parent / "metadata.yaml").write_text(listed)
    assert read(file.parent) == ([0, 1, 2], [])


def test_messages_that_are_only_in_a_write_ahead_log_count(tmp_path):
    file = record(tmp_path / "a", 3, "SQLITE3")
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        rows = database.execute("SELECT * FROM messages WHERE id > 3").fetchall()
        database.execute("DELETE FROM messages WHERE id > 3")
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA wal_autocheckpoint = 0")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        crashed = shutil.copytree(file.parent, tmp_path / "crashed")
    before = {path: path.read_bytes() for path in crashed.iterdir()}
    assert read(crashed) == ([0, 1, 2], [])
    assert {path: path.read_bytes() for path in crashed.iterdir()} == before


@pytest.mark.parametrize(("name", "storage", "compression"), FORMS[::3])
def test_random_damage_gives_frames_or_one_of_our_errors(tmp_path, name, storage, compression):
    file, rng, outcomes = (
        record(tmp_path / name, 2, storage, compression),
        np.random.default_rng(1),
        set(),
    )
    whole = np.fromfile(file, np.uint8)
    for _ in range(25):
        data = whole[: round(len(whole) ** rng.uniform(0.5, 1.5))].copy()
        # The structure lies near the two ends.
        data[rng.integers(-min(len(data), 6000), min(len(data), 6000), 12)] = rng.integers(
            0, 256, 12
        )
        data.tofile(file)
        try:
            with open_frames(file) as source:
                outcomes.add(len(list(source)) > 0)
        except OrchardError as error:
            outcomes.add(False)
            assert "\n" not in str(error)
    assert outcomes == {True, False}


@needs_data
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("realsense-sdk/single_depth_color_640x480.bag", "no depth on .* within 20 ms"),
        ("rosbag2/empty_bag", "no colour images.*it has no messages"),
        ("rosbag2/mcap/talker", "no colour images.*/rosout, /topic"),
        ("rosbag2/sqlite3/talker", "no colour images.*/rosout, /topic"),
        ("rosbag2/mcap/reindex_test_bags/multiple_files", "no colour images.*/chatter"),
        ("rosbag2/sqlite3/reindex_test_bags/multiple_files", "no colour images.*/chatter"),
        ("rosbag2/no_metadata/only_topics.mcap", "no colour images.*/parameter_events"),
        ("rosbag2/no_metadata/topics_and_services.db3", "no colour images.*/parameter_events"),
        ("spot-ros1/raw.bag", "no CameraInfo"),
        ("spot-ros1/compressed.bag", "no CameraInfo"),
        ("spot-ros1/compressedDepth.bag", "no colour images"),
        ("zstd/db3_zstd", "no colour images.*/rosout"),
        ("zstd/mcap_zstd", "no colour images.*/rosout"),
    ],
)
def test_real_bags_without_a_usable_camera_are_explained(name, cause):
    with pytest.raises(OrchardError, match=cause), open_frames(DATA / "bags" / name) as source:
        list(source)


@needs_data
def test_real_compressed_depth_equals_its_raw_original():
    depths = []
    for name in ("raw", "compressedDepth"):
        with Bag(DATA / "bags" / "spot-ros1" / f"{name}.bag") as bag:
            depths += [
                decode_depth(m)
                for _, _, m in bag.messages([t for t in bag.types if "/depth/" in t])
            ]
    assert depths[0].any() and np.array_equal(*depths)

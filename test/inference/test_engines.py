import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import orchard, read_lines

from orchard_perception.api import Frame, OrchardError, Settings
from orchard_perception.inference.cache import cache_directory, cached
from orchard_perception.inference.detector import Detector, chosen_weights
from orchard_perception.inference.torch_engines import CudaRegionEngine
from orchard_perception.records.names import MODELS
from orchard_perception.training.location_scores import match_boxes

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
needs_bf16 = pytest.mark.skipif(not torch.cpu._is_avx512_bf16_supported(), reason="no bf16")


@pytest.fixture(scope="module")
def eager():
    return Detector(Settings(engine="eager"))


def assert_same_fruit(expected, boxes, scores, pixels, score):
    """Neighbouring anchors score alike, so a box may come from another one: compare medians."""
    least = np.clip(expected.scores.min() + 0.1, 0.55, 0.9)  # clear of the model's own threshold
    sure, matches = np.flatnonzero(expected.scores > least), match_boxes(expected.boxes_xyxy, boxes)
    assert len(sure) >= 10 and set(sure) <= set(matches)
    same = [matches[index] for index in sure]
    assert np.median(np.abs(boxes[same] - expected.boxes_xyxy[sure])) < pixels
    assert np.median(np.abs(scores[same] - expected.scores[sure])) < score


@pytest.mark.parametrize(
    ("settings", "pixels", "score"),
    [
        ({"device": "cpu", "precision": "fp32"}, 0.01, 0.001),
        pytest.param({"device": "cpu", "precision": "bf16"}, 0.5, 0.01, marks=needs_bf16),
        ({"device": "cpu"}, 1, 0.02),
        pytest.param({"device": "cuda"}, 0.2, 0.005, marks=needs_gpu),
    ],
)
@pytest.mark.parametrize("model", MODELS)
def test_each_engine_agrees_with_eager_torch(shots, model, settings, pixels, score):
    detector, eager = (
        Detector(Settings(model=model, **s)) for s in (settings, {"engine": "eager"})
    )
    for shot in shots[::5]:
        found = detector.detect(shot.frame)
        assert_same_fruit(eager.detect(shot.frame), found.boxes_xyxy, found.scores, pixels, score)


@pytest.mark.parametrize("model", MODELS)
def test_int8_does_not_overflow_on_a_cpu_without_vnni(model, shots, wall_bag, tmp_path):
    eager = Detector(Settings(model=model, engine="eager"))
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert (
        orchard(
            "run", wall_bag, "--model", model, "--device", "cpu", "--out", tmp_path, env=environment
        ).returncode
        == 0
    )
    fruits = read_lines(tmp_path / "frames.jsonl")[0]["fruits"]
    boxes, scores = (np.array([fruit[key] for fruit in fruits]) for key in ("box_xyxy", "score"))
    assert_same_fruit(eager.detect(shots[0].frame), boxes, scores, 1, 0.02)


def test_depth_reaches_the_network_unless_it_is_switched_off_or_empty(eager, shots):
    frame = shots[0].frame
    without = eager.detect(Frame(frame.color)).scores.tolist()
    assert eager.detect(frame).scores.tolist() != without
    assert (
        eager.detect(Frame(frame.color, frame.depth_m * np.nan, frame.camera)).scores.tolist()
        == without
    )
    for settings in ({"use_depth": False}, {"alpha": 0}):
        assert (
            Detector(Settings(engine="eager", **settings)).detect(frame).scores.tolist() == without
        )


def test_a_warm_start_loads_neither_torch_nor_usage_reporting(each_model, shots, wall_bag):
    each_model.process(shots[0].frame)
    program = f"""
import json, sys
from orchard_perception.api import *
with open_frames({str(wall_bag)!r}) as frames:
    settings = Settings(model={each_model.settings.model!r}, device="cpu")
    Pipeline(settings).process(next(iter(frames)))
print(json.dumps([name for name, module in sys.modules.items() if module]))
"""
    loaded = set(json.loads(subprocess.check_output([sys.executable, "-c", program])))
    assert "openvino" in loaded and not loaded & {"torch", "openvino_telemetry", "rclpy"}


@pytest.mark.parametrize(
    "damage", [lambda data: data[:40], lambda data: data.replace(b"first", b"f1rst")]
)
def test_a_damaged_cache_entry_is_built_again(monkeypatch, tmp_path, damage):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cached(("key",), lambda: [b"first"])
    assert cached(("key",), lambda: [b"second"]) == [b"first"]
    (entry,) = cache_directory().iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached(("key",), lambda: [b"third"]) == [b"third"]


def test_processes_that_fill_the_cache_at_once_leave_one_whole_entry(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    program = """
import sys
from orchard_perception.inference.cache import cached
cached(("key",), lambda: [print(flush=True) or input().encode() * 10**7])
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, "-c", program], **pipes) for _ in "ab"]
    for process in processes:
        process.stdout.readline()  # it has found the cache empty
    for process, letter in zip(processes, (b"a", b"b"), strict=True):
        process.stdin.write(letter)
        process.stdin.close()
    assert [process.wait() for process in processes] == [0, 0]
    assert cached(("key",), list) in ([b"a" * 10**7], [b"b" * 10**7])
    assert len(list(cache_directory().iterdir())) == 1


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_an_error():
    with pytest.raises(OrchardError, match="no CUDA GPU"):
        Detector(Settings(device="cuda"))


def test_the_gpus_engine_for_regions_agrees_with_eager_torch_on_a_cpu(shots):
    settings, frame = Settings(model="swin_mask_rcnn", engine="eager"), shots[0].frame
    engine = CudaRegionEngine(chosen_weights(settings), "cpu", torch.bfloat16)
    found = Detector(settings, engine=engine).detect(frame)
    assert_same_fruit(Detector(settings).detect(frame), found.boxes_xyxy, found.scores, 0.5, 0.01)


def test_without_the_backbone_and_without_a_network_the_error_names_the_remedy(tmp_path):
    offline = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    environment = os.environ | offline | {"XDG_CACHE_HOME": str(tmp_path)}
    result = orchard("prepare", "--model", "swin_mask_rcnn", env=environment)
    assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert "swin_tiny" in result.stderr and "'orchard prepare'" in result.stderr

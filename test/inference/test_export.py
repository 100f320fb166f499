import numpy as np
import onnx
import pytest
from support import orchard
from typer.testing import CliRunner

from orchard_perception.api import Pipeline, Settings
from orchard_perception.cli.main import app
from orchard_perception.inference.boxes import suppress
from orchard_perception.inference.detector import Detector
from orchard_perception.inference.quiet_openvino import openvino
from orchard_perception.training.outline_scores import mask_iou


def export(*options):
    arguments = ["export", "--width", "848", "--height", "480", *map(str, options)]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0


def test_the_command_is_quiet_and_its_file_names_no_folder(tmp_path):
    result = orchard("export", "--model", "orchardnet", "--out", tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert b"orchard_perception/networks" not in (tmp_path / "orchardnet.onnx").read_bytes()


@pytest.mark.parametrize("use_depth", [True, False])
def test_the_onnx_file_gives_the_same_detections(shots, tmp_path, use_depth):
    frame, config = shots[0].frame, tmp_path / "mine.yaml"
    config.write_text(f"use_depth: {use_depth}\nengine: eager")
    export("--config", config, "--out", tmp_path)
    model, detector = onnx.load(tmp_path / "yolofuse.onnx"), Detector(Settings.load(config))
    onnx.checker.check_model(model, full_check=True)
    assert [tensor.name for tensor in model.graph.input] == ["color", "depth"][: 1 + use_depth]

    run = openvino.compile_model(
        tmp_path / "yolofuse.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    outputs = run([image.astype(np.float32) for image in detector.network_inputs(frame)])
    rows = np.hstack([outputs["boxes_xyxy"][0], outputs["scores"][0], 0 * outputs["scores"][0]])
    rows = suppress(
        rows[rows[:, 4] >= detector.min_score].astype(float), 0.4, 0.3, detector.min_score
    )
    resized = {entry.key: entry.value for entry in model.metadata_props}["resized"].split("x")
    boxes = rows[:, :4] * np.tile(frame.size / np.array(resized, float), 2)
    expected = detector.detect(frame)
    assert len(expected) > 10 and rows[:, 4] == pytest.approx(expected.scores, abs=1e-3)
    assert boxes.clip(0, frame.size * 2) == pytest.approx(expected.boxes_xyxy, abs=0.05)


@pytest.mark.parametrize("model", ["orchardnet", "dabamnet", "swin_mask_rcnn"])
def test_an_onnx_file_gives_the_same_fruit_as_an_engine_of_ones_own(shots, tmp_path, model):
    export("--model", model, "--out", tmp_path)
    onnx.checker.check_model(path := tmp_path / f"{model}.onnx", full_check=True)
    run = openvino.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    class Engine:
        name, resizes = "mine", False

        def __call__(self, color):
            return list(run(color.astype("float32")).to_tuple())

    found, expected = (
        Pipeline(Settings(model=model, engine="eager"), engine=engine)
        .process(shots[0].frame)
        .detections
        for engine in (Engine(), None)
    )
    assert len(expected) > 10 and found.boxes_xyxy == pytest.approx(expected.boxes_xyxy, abs=0.05)
    for kind in ("masks", "amodal_masks")[: 1 + (model != "dabamnet")]:
        assert min(map(mask_iou, getattr(found, kind), getattr(expected, kind))) > 0.99

import numpy as np
import pytest
import torch

from orchard_perception.api import Frame, OrchardError, Settings
from orchard_perception.inference.detector import Detector
from orchard_perception.inference.int8 import mark_int8
from orchard_perception.inference.models import build_network, shipped_weights
from orchard_perception.inference.openvino_engine import OpenVinoEngine
from orchard_perception.inference.torch_engines import EagerEngine
from orchard_perception.inference.weights import Weights
from orchard_perception.records.model_card import ModelCard
from orchard_perception.records.names import ALL_MODELS
from orchard_perception.training.batches import Batch
from orchard_perception.training.calibration import activation_ranges

PRODUCTS = ("Convolution", "GroupConvolution", "MatMul")
# Layers that run once for each level of a pyramid, beyond the first.
REPEATS = {"swin_mask_rcnn": 3 * 3}


def graph_of(weights, precision, inputs=1):
    """The one that the engine compiles."""
    engine = OpenVinoEngine(weights, precision, 0)
    return engine._core.read_model(*engine._graph(inputs))


def int8_kernels(graph):
    """Counted without the names of the layers."""
    kernels = [op.input_value(1).get_node() for op in graph.get_ops() if is_product(op)]
    return sum(map(is_scaled_int8, kernels))


def is_product(operation):
    return operation.get_type_name() in PRODUCTS


def is_scaled_int8(kernel):
    if kernel.get_type_name() != "Multiply":
        return False
    converted = kernel.input_value(0).get_node()
    return converted.input_value(0).get_element_type().get_type_name() == "i8"


@pytest.mark.parametrize("model", ALL_MODELS)
def test_each_stored_range_makes_its_layer_int8(model):
    weights = Weights.load(shipped_weights(model))
    graph = graph_of(weights, "int8", 1 + weights.card.uses_depth)
    expected = len(weights.card.activation_ranges) + REPEATS.get(model, 0)
    assert int8_kernels(graph) == expected > 50


def test_a_frame_without_depth_leaves_out_the_depth_branch_and_nothing_else():
    weights = Weights.load(shipped_weights("yolofuse"))
    of_color = [name for name in weights.card.activation_ranges if "depth" not in name]
    assert int8_kernels(graph_of(weights, "int8")) == len(of_color) > 50


@pytest.mark.parametrize("model", ALL_MODELS)
def test_a_stored_range_that_finds_no_layer_is_an_error(model):
    weights = Weights.load(shipped_weights(model))
    ranges = weights.card.activation_ranges | {"renamed.conv": (0.0, 1.0)}
    graph = graph_of(weights, "fp32", 1 + weights.card.uses_depth)
    with pytest.raises(OrchardError, match=r"layer renamed\.conv, .* \(1 in all\)"):
        mark_int8(graph, ranges)


@pytest.mark.parametrize(
    ("model", "architecture"),
    [
        ("yolofuse", {"attention": "cbam", "depth_branch": False}),
        ("la_dpv3", {"attention": "cbam"}),
        ("deeplab_ca_sge", {"frozen_backbone": False, "bands": 5}),
    ],
)
def test_other_architectures_convert_with_their_own_ranges_for_any_size(model, architecture):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    card = ModelCard(model=model, architecture=architecture, classes=("a", "b"), input_px=64)
    network = build_network(card).eval()
    images = rng.integers(0, 256, (2, 64, 64, card.bands), np.uint8)
    batch = Batch(images, np.empty((0, 64, 64), np.uint8), np.empty((0, 6)), [], [])
    ranges = activation_ranges(network, [batch], one_by_one=False)
    weights = Weights.from_network(card.model_copy(update={"activation_ranges": ranges}), network)
    graph = graph_of(weights, "fp32")
    mark_int8(graph, ranges)
    assert int8_kernels(graph) == len(ranges)
    converted, eager = OpenVinoEngine(weights, "fp32", 0), EagerEngine(weights)
    for size in ((32, 32), (160, 96)):
        image = rng.integers(0, 256, (1, *size, card.bands), np.uint8)
        assert converted(image)[0] == pytest.approx(eager(image)[0], abs=1e-3)


@pytest.mark.parametrize("size", [(480, 848), (8, 900)])
def test_mask_rcnn_finds_nothing_in_a_blank_frame_and_then_goes_on(shots, size):
    detector = Detector(Settings(model="swin_mask_rcnn", device="cpu"))
    before = detector.detect(shots[0].frame)
    assert len(detector.detect(Frame(np.zeros((*size, 3), np.uint8)))) == 0
    assert detector.detect(shots[0].frame).scores.tolist() == before.scores.tolist() != []

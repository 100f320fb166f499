"""Our exportable steps of Mask R-CNN against torchvision's, which training still uses."""

import pytest
import torch
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import MultiScaleRoIAlign

from orchard_perception.inference.models import build_network
from orchard_perception.networks.region_ops import PYRAMID_STRIDES, PyramidAlign
from orchard_perception.records.model_card import ModelCard


@pytest.mark.parametrize("seed", range(3))
def test_boxes_of_any_size_are_pooled_as_torchvision_pools_them(seed):
    torch.manual_seed(seed)
    pyramid = {str(s): torch.randn(3, 2, 512 // s, 768 // s) for s in PYRAMID_STRIDES}
    corners, sides = 700 * torch.rand(60, 2) - 100, 900 * torch.rand(60, 2) ** 2
    boxes = list(torch.cat([corners, corners + sides], 1).split([25, 0, 35]))
    expected = MultiScaleRoIAlign(list(pyramid), 7, 1)(pyramid, boxes, [(512, 768)] * 3)
    assert torch.equal(PyramidAlign(7)(pyramid, boxes), expected)


@torch.inference_mode()
def test_fruit_of_several_classes_are_those_of_torchvisions_heads():
    torch.manual_seed(0)
    architecture = {"backbone": "resnet50", "frozen_backbone": False}
    card = ModelCard(
        model="swin_mask_rcnn", architecture=architecture, classes=[*"abc"], input_px=64
    )
    network, color, sizes = build_network(card).eval(), torch.rand(1, 3, 96, 160), [(96, 160)]
    for layer in (network.rpn.head.cls_logits, network.rpn.head.bbox_pred):
        layer.weight *= 30  # or all anchors would score alike, and stay where they are
    pyramid = network.pyramid(network.backbone(color))
    network.rpn.score_thresh = 0.1
    proposals, _ = network.rpn(ImageList(color, sizes), pyramid)
    (expected,), _ = network.boxes(pyramid, proposals, sizes)

    found, masks = network(color)
    assert len(found) == len(masks) > 100 and len(found[:, 5].unique()) > 1
    assert found[:, 4].tolist() == pytest.approx(expected["scores"].tolist(), abs=1e-5)
    rows = torch.cat([expected["boxes"], expected["labels"][:, None] - 1], 1)
    distances = torch.cdist(found[:, [0, 1, 2, 3, 5]], rows, p=float("inf"))
    assert distances.amin(1).max() < 0.01

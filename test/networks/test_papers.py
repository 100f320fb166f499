"""The networks against their papers, and against the libraries that they replace parts of."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from orchard_perception.inference.models import build_network
from orchard_perception.networks.attention import FrequencyAttention
from orchard_perception.networks.backbones import AsImagenet, SwinTiny
from orchard_perception.networks.dabamnet import PRelu
from orchard_perception.networks.hub import hub_model
from orchard_perception.records.model_card import ModelCard


def network(model, **architecture):
    torch.manual_seed(0)
    card = ModelCard(model=model, architecture=architecture, classes=("a", "b"), input_px=64)
    return build_network(card).eval().requires_grad_(False)


def rates(module):
    return [
        m.dilation[0] for m in module.modules() if isinstance(m, nn.Conv2d) and m.dilation[0] > 1
    ]


@pytest.mark.parametrize("after", [5, 9])
def test_dabamnet_follows_its_layer_table(after):
    dabamnet, order = network("dabamnet", attention_after=after), []
    for unit in (*dabamnet.early, *dabamnet.late, dabamnet.attention):
        unit.register_forward_hook(lambda m, _, out: order.append((m, tuple(out.shape[1:]))))
    assert dabamnet(torch.rand(1, 3, 256, 512))[0].shape == (1, 3, 32, 64)
    assert [shape for _, shape in order] == [(32, 64, 128)] * 3 + [(64, 32, 64)] * 7
    assert order[after][0] is dabamnet.attention
    assert rates(dabamnet) == [2, 2, 2, 4, 4, 8, 8, 16, 16]


def test_our_prelu_has_torchs_gradients():
    features, gradients = torch.randn(2, 4, 5, 5, requires_grad=True), []
    for layer in (PRelu(4), nn.PReLU(4)):
        gradients.append(torch.autograd.grad(layer(features).sin().sum(), (features, layer.weight)))
    torch.testing.assert_close(*gradients)


@torch.inference_mode()
def test_our_swin_windows_give_timms_features():
    color = torch.rand(1, 3, 224, 224)
    theirs = hub_model("swin_tiny_patch4_window7_224.ms_in1k", True, features_only=True).eval()
    for ours, level in zip(SwinTiny(True).eval()(color), theirs(AsImagenet()(color)), strict=True):
        expected = functional.layer_norm(level, level.shape[3:]).permute(0, 3, 1, 2)
        torch.testing.assert_close(ours, expected, atol=1e-3, rtol=0)


def test_the_resnet_baseline_runs():
    regions, masks = network("swin_mask_rcnn", backbone="resnet50", frozen_backbone=False)(
        torch.rand(1, 3, 64, 64)
    )
    assert regions.shape[1] == 6 and masks.shape == (len(regions), 2, 32, 32)


def test_la_dpv3_has_the_papers_size_and_rates():
    la_dpv3 = network("la_dpv3")
    assert sum(p.numel() for p in la_dpv3.parameters()) == pytest.approx(5_811_170, rel=0.005)
    assert rates(la_dpv3.head) == [6, 12, 18]


def test_the_lowest_frequency_is_the_mean_and_the_highest_sees_a_checkerboard():
    board = (-1.0) ** torch.arange(8)
    seen = FrequencyAttention(4)._of_channels((3 + board[:, None] * board).expand(1, 4, 8, 8))[
        :, 0, 0
    ]
    assert seen[0] == pytest.approx(3) and seen[4] > 0.3 and seen[1:3].abs().max() < 1e-5


@pytest.mark.parametrize(("channel", "group"), [(True, False), (False, True)])
def test_each_attention_of_the_field_network_can_be_left_out(channel, group):
    switches = {"channel_attention": channel, "group_enhancement": group}
    deeplab = network("deeplab_ca_sge", frozen_backbone=False, bands=5, **switches)
    linears = [m for m in deeplab.attention[0].modules() if isinstance(m, nn.Linear)]
    assert len(linears) == 4 * channel and [len(a) for a in deeplab.attention] == [1] * 4
    assert deeplab(torch.rand(1, 5, 64, 96))[0].shape == (1, 2, 16, 24)
    assert rates(deeplab.head) == [12, 24, 36]

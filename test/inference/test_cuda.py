"""The aerial models on a GPU. test_engines.py and test_centers.py have the fruit models."""

import pytest
import torch
from support import planted

from orchard_perception.api import Settings, Surveyor
from orchard_perception.records.names import AERIAL_MODELS


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
@pytest.mark.parametrize("model", AERIAL_MODELS)
def test_the_cuda_graph_gives_the_classes_of_eager_torch_for_each_tile(model):
    cuda = Surveyor(Settings(model=model, device="cuda")).engine
    eager = Surveyor(Settings(model=model, engine="eager")).engine
    image, _ = planted()
    for tile in (image[None, :512, :512].copy(), image[None, -512:, -512:].copy()):
        (found,), (expected,) = cuda(tile), eager(tile)
        assert (found.argmax(1) == expected.argmax(1)).mean() > 0.99

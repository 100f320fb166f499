"""A mask for each given box, from SAM 2.1."""

import os

import cv2
import numpy as np
import torch

from orchard_perception.records.errors import OrchardError, one_line
from orchard_perception.records.mask import Mask
from orchard_perception.training.objective import has_bf16

SAM = "facebook/sam2.1-hiera-tiny"
_SIDE_PX = 1024
_MEAN, _STD = np.array([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]], np.float32)
_MARGIN_PX = 3  # beyond its box, a mask has leaked into a neighbour
_BOXES_AT_ONCE = 16


class BoxMasker:
    def __init__(self, device: torch.device) -> None:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        try:
            import transformers
        except ImportError:
            raise OrchardError(
                "SAM needs an extra; run pip install '.[label]' in the clone"
            ) from None
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            network = transformers.Sam2Model.from_pretrained(SAM, use_safetensors=True)
        except OSError as error:
            raise OrchardError(
                f"cannot download {SAM} ({one_line(error)}); connect to the network once"
            ) from None
        self._network, self._device = network.to(device).eval(), device

    @torch.inference_mode()
    def masks(self, color: np.ndarray, boxes_xyxy: np.ndarray) -> list[Mask]:
        if not len(boxes_xyxy):
            return []
        size = np.array(color.shape[1::-1])
        smoothing = cv2.INTER_AREA if size.min() > _SIDE_PX else cv2.INTER_LINEAR
        pixels = (cv2.resize(color, (_SIDE_PX, _SIDE_PX), interpolation=smoothing) - _MEAN) / _STD
        image = torch.tensor(pixels, device=self._device).permute(2, 0, 1)[None]
        prompts = torch.tensor(boxes_xyxy * np.tile(_SIDE_PX / size, 2)).to(image)
        logits: list[np.ndarray] = []
        with torch.autocast(self._device.type, torch.bfloat16, has_bf16(self._device)):
            embeddings = self._network.get_image_embeddings(image)
            for boxes in prompts.split(_BOXES_AT_ONCE):
                output = self._network(
                    image_embeddings=embeddings, input_boxes=boxes[None], multimask_output=False
                )
                logits += list(output.pred_masks[0, :, 0].float().cpu().numpy())
        return [_around(box, each, size) for box, each in zip(boxes_xyxy, logits, strict=True)]


def _around(box_xyxy: np.ndarray, logits: np.ndarray, size: np.ndarray) -> Mask:
    """Enlarges only the part of the logits that lies under the box."""
    low = np.floor(box_xyxy[:2] - _MARGIN_PX).clip(0, size - 1).astype(int)
    high = np.ceil(box_xyxy[2:] + _MARGIN_PX).clip(low + 1, size).astype(int)
    scale = len(logits) / size
    matrix = np.column_stack([np.diag(scale), (low + 0.5) * scale - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(
        logits, matrix, tuple(high - low), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return Mask.trimmed(crop > 0, *low.tolist())

"""Backbones from the model hub."""

import logging
import os
from typing import Any

from orchard_perception.records.errors import OrchardError, one_line


def hub_model(name: str, pretrained: bool, **options: Any) -> Any:
    """One of timm's. The hub is asked only for what its cache lacks."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    logging.getLogger("timm").setLevel(logging.ERROR)  # it warns of the classifier that we drop
    import timm
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if not pretrained:
        return timm.create_model(name, **options)
    address = f"timm/{name}", "model.safetensors"
    file = try_to_load_from_cache(*address)
    try:
        file = file if isinstance(file, str) else hf_hub_download(*address)
        return timm.create_model(
            name, pretrained=True, pretrained_cfg_overlay={"file": file}, **options
        )
    except Exception as error:  # the hub's client lets those of its HTTP library through
        raise OrchardError(
            f"cannot get the backbone timm/{name} ({one_line(error)}); "
            "run 'orchard prepare' for this model once, with a network"
        ) from None

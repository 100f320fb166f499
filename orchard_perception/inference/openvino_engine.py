"""The CPU engine."""

import io
import os
import platform
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from orchard_perception.inference.cache import cached
from orchard_perception.inference.quiet_openvino import openvino
from orchard_perception.inference.weights import Weights
from orchard_perception.records.errors import SettingsError

_GRAPH_VERSION = 2  # raise it when the same weights give another graph


class OpenVinoEngine:
    """Converts the network once, then compiles it once for each input shape; both are cached."""

    resizes = False

    def __init__(self, weights: Weights, precision: str, threads: int) -> None:
        self._weights, self._core = weights, openvino.Core()
        abilities = self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        if precision == "auto":
            # OpenVINO's int8 kernels are mature on x86 only.
            precision = "int8" if platform.machine() in ("x86_64", "AMD64") else "fp32"
        if precision == "bf16" and "BF16" not in abilities:
            raise SettingsError("this CPU has no bf16; set precision to auto")
        self.name = f"OpenVINO {precision}"
        self._int8 = precision == "int8"
        self._config = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
            "INFERENCE_NUM_THREADS": threads,
            # A pinned thread cannot step aside for the camera driver or the planner.
            "ENABLE_CPU_PINNING": False,
        }
        self._key = _GRAPH_VERSION, openvino.__version__, weights.digest, self._int8
        self._request_for = lru_cache(4)(self._load)

    def prepare(self, inputs: int) -> None:
        """Do the slow part now, before the shape of the images is known."""
        self._graph(inputs)

    def __call__(self, *images: np.ndarray) -> list[np.ndarray]:
        request = self._request_for(*(image.shape for image in images))
        return list(request.infer(images, share_inputs=True).to_tuple())

    def _load(self, *shapes: tuple[int, ...]) -> Any:
        def compile_graph() -> list[bytes]:
            model = self._core.read_model(*self._graph(len(shapes)))
            model.reshape(dict(enumerate(map(list, shapes))))
            return [self._core.compile_model(model, "CPU", self._config).export_model().getvalue()]

        cpu = self._core.get_property("CPU", "FULL_DEVICE_NAME"), os.getenv("ONEDNN_MAX_CPU_ISA")
        abilities = self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        (blob,) = cached((*self._key, shapes, cpu, abilities, self._config), compile_graph)
        return self._core.import_model(io.BytesIO(blob), "CPU", self._config).create_infer_request()

    def _graph(self, inputs: int) -> list[bytes]:
        return cached((*self._key, inputs), lambda: self._convert(inputs))

    def _convert(self, inputs: int) -> list[bytes]:
        from orchard_perception.inference.conversion import to_openvino

        model = to_openvino(self._weights, inputs, self._int8)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.xml")
            openvino.save_model(model, path, compress_to_fp16=False)
            return [path.read_bytes(), path.with_suffix(".bin").read_bytes()]

"""YOLO26n, in the peer's environment: `prepare`, `time FRAMES.npy FRUIT` or `tune DATA MINUTES`."""

import json
import os
import sys
import time
from pathlib import Path

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(Path.cwd()))
os.environ["NNCF_CI"] = "1"  # NNCF's switch for its usage reports
sys.modules["openvino_telemetry"] = None

import numpy as np
import torch
from ultralytics import YOLO, settings

settings.update(sync=False)
# Its export at 640 is square. A user who knows the camera's shape can spare it the padding.
SHAPES = {"square": (640, 640), "16:9": (384, 640), "4:3": (480, 640)}
PRECISIONS = {"float": {}, "int8": {"int8": True, "data": "data.yaml", "fraction": 0.5}}
TRAINED = Path("train", "weights", "last.pt")


def exported(shape: str, precision: str) -> Path:
    return Path("exports", f"{SHAPES[shape][0]}_{precision}_openvino_model")


def prepare() -> None:
    """Its own weights cannot be had everywhere, so it learns the simulator's apples."""
    if not Path("trained").exists():
        YOLO("yolo26n-seg.yaml").train(
            data="data.yaml",
            imgsz=192,
            epochs=20,
            batch=8,
            nbs=8,
            optimizer="AdamW",
            lr0=0.003,
            warmup_epochs=1,
            warmup_bias_lr=0,
            scale=0.3,
            close_mosaic=20,
            val=False,
            plots=False,
            amp=False,
            project=Path.cwd(),
            name="train",
            exist_ok=True,
        )
        Path("trained").touch()
    Path("exports").mkdir(exist_ok=True)
    for shape, size in SHAPES.items():
        for precision, options in PRECISIONS.items():
            if not exported(shape, precision).exists():
                folder = YOLO(TRAINED).export(format="openvino", imgsz=size, **options)
                Path(folder).rename(exported(shape, precision))


def measure(frames: np.ndarray, fruit: int) -> dict[str, list]:
    """For the square and the fitted export: ms, masks and precision of the fastest one.

    It makes no more masks than there are `fruit`, so its short training costs it no time.
    """
    frames, best = np.ascontiguousarray(frames[..., ::-1]), {}
    fitted = "4:3" if frames.shape[1] > 0.7 * frames.shape[2] else "16:9"
    for name, shape in (("square", "square"), ("fitted", fitted)):
        for precision in PRECISIONS:
            model, times, counts = YOLO(exported(shape, precision), task="segment"), [], []
            for index in range(16):
                started = time.perf_counter()
                (found,) = model(
                    frames[index % len(frames)], imgsz=SHAPES[shape], max_det=fruit, verbose=False
                )
                times.append(1000 * (time.perf_counter() - started))
                counts.append(len(found.masks or ()))
                torch.set_num_threads(os.cpu_count())  # by itself it leaves one core idle
            result = [float(np.median(times[4:])), round(np.mean(counts)), precision]
            best[name] = min(best.get(name, result), result)
    return best


def tune(data: Path, minutes: float) -> tuple[int, float, dict[str, list]]:
    """Small batches, and no validation on the way, give it the most steps in its time."""
    model, started = YOLO("yolo26n.yaml"), time.monotonic()
    model.add_callback("on_train_epoch_start", lambda _: torch.set_num_threads(os.cpu_count()))
    model.train(
        data=data / "data.yaml",
        time=minutes / 60,
        imgsz=480,
        batch=4,
        nbs=4,
        val=False,
        plots=False,
        amp=False,
        project=data,
    )
    seconds, epochs = time.monotonic() - started, model.trainer.epoch + 1
    results = model(data / "images" / "val", imgsz=480, conf=0.005, stream=True, verbose=False)
    return epochs, seconds, {Path(each.path).name: each.boxes.data.tolist() for each in results}


if __name__ == "__main__":
    if sys.argv[1] == "prepare":
        prepare()
    elif sys.argv[1] == "tune":
        print(json.dumps(tune(Path(sys.argv[2]), float(sys.argv[3]))))
    else:
        print(json.dumps(measure(np.load(sys.argv[2]), int(sys.argv[3]))))

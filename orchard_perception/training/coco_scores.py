"""COCO's scores for boxes and masks."""

import io
from collections.abc import Iterable
from contextlib import redirect_stdout
from typing import Any, Literal

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from orchard_perception.records.detections import Detections
from orchard_perception.records.rle import encode_rle

SCORE_FLOOR = 0.005  # AP is taken over detections down to this score


def coco_scores(
    results: Iterable[tuple[Detections, Detections, tuple[int, int]]],
    min_score: float,
    kind: Literal["bbox", "segm"] = "bbox",
    largest_px: float = np.inf,
) -> dict[str, float]:
    """From each image's truth, finds and size. Precision and the like are at `min_score`.

    Fruit of more than `largest_px` pixels are left out. Without any others, there are no scores.
    """
    classes: dict[str, int] = {}
    annotations: tuple[list[dict[str, Any]], ...] = [], []
    images = []
    for image, (*pair, image_size) in enumerate(results):
        images.append({"id": image, "width": image_size[0], "height": image_size[1]})
        for detections, listed in zip(pair, annotations, strict=True):
            for box, score, label, mask in zip(
                detections.boxes_xyxy,
                detections.scores,
                detections.labels,
                detections.masks,
                strict=True,
            ):
                size = box[2:] - box[:2]
                listed.append(
                    {
                        "id": len(listed) + 1,
                        "image_id": image,
                        "category_id": classes.setdefault(label, len(classes)),
                        "bbox": [*box[:2], *size],
                        "segmentation": mask and kind == "segm" and encode_rle(mask, image_size),
                        "area": mask.area_px if mask and kind == "segm" else size.prod(),
                        "score": score,
                        "iscrowd": 0,
                    }
                )
    true = sum(each["area"] <= largest_px for each in annotations[0])
    if not true:
        return {}
    with redirect_stdout(io.StringIO()):
        sets = COCO(), COCO()
        for coco, listed in zip(sets, annotations, strict=True):
            categories = [{"id": index} for index in classes.values()]
            coco.dataset = {"images": images, "categories": categories, "annotations": listed}
            coco.createIndex()
        evaluation = COCOeval(*sets, kind)
        evaluation.params.areaRng, evaluation.params.maxDets = [[0, largest_px]], [300]
        evaluation.evaluate()
        evaluation.accumulate()
    curves = evaluation.eval["precision"]
    curves = curves[:, :, (curves >= 0).all((0, 1, 3, 4))]  # classes without truth have none
    hits = [
        match > 0
        for result in filter(None, evaluation.evalImgs)
        for match, ignored, score in zip(
            result["dtMatches"][0], result["dtIgnore"][0], result["dtScores"], strict=True
        )
        if score >= min_score and not ignored
    ]
    found = len(hits)
    return {
        "AP": float(curves.mean()),
        "AP50": float(curves[0].mean()),
        "AP75": float(curves[5].mean()),
        "precision": float(sum(hits) / max(found, 1)),
        "recall": float(sum(hits) / true),
        "F1": float(2 * sum(hits) / (found + true)),
    }

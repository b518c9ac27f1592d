"""Mean average precision, by pycocotools."""

import contextlib
import io

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from edgepipe.engine.task import Json


def average_precision(truth: list[list[Json]], found: list[list[Json]], limit: int = 100) -> tuple[float, float] | None:
    """Over IoUs of 0.5 to 0.95, and at 0.5, from each photo's objects. None where there is nothing to find."""
    if not any(not each.get("crowd") for objects in truth for each in objects):
        return None
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_data_set(truth), _data_set(found), "bbox")
        evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, np.inf]], ["all"]
        evaluation.params.maxDets = [limit]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"]  # by IoU first; -1 for a class with no object
    overall, loose = (round(float(each[each >= 0].mean()), 12) for each in (precision, precision[0]))
    return overall, loose


def _data_set(photos: list[list[Json]]) -> COCO:
    annotations: list[Json] = []
    for number, objects in enumerate(photos):
        for each in objects:
            left, top, right, bottom = each["box"]
            annotations.append(
                {
                    "id": len(annotations) + 1,  # pycocotools takes a match with 0 for none
                    "image_id": number,
                    "category_id": each["index"],
                    "bbox": [left, top, right - left, bottom - top],
                    "area": (right - left) * (bottom - top),
                    "iscrowd": int(each.get("crowd", False)),
                    "score": each.get("score"),
                }
            )
    data = COCO()
    data.dataset = {
        "images": [{"id": number} for number in range(len(photos))],
        "categories": [{"id": index} for index in {each["category_id"] for each in annotations}],
        "annotations": annotations,
    }
    data.createIndex()
    return data

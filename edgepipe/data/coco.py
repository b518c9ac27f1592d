"""Labels in COCO's JSON format: boxes, or keypoints."""

import collections
from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from edgepipe.data.classes import find_classes
from edgepipe.data.naming import Names
from edgepipe.engine.task import Json
from edgepipe.errors import InputError, some_of, unknown

Id = Annotated[int | str, Field(union_mode="left_to_right")]  # some tools quote their numbers
Length = Annotated[FiniteFloat, Field(ge=0)]


class _Image(BaseModel):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None


class _Annotation(BaseModel):
    image_id: Id


class _Box(_Annotation):
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, Length, Length]
    iscrowd: bool | None = False


class _Keypoints(_Annotation):
    keypoints: list[FiniteFloat] = []


class _Category(BaseModel):
    id: int
    name: str = ""


class _Boxes(BaseModel):
    images: list[_Image]
    annotations: list[_Box]
    categories: list[_Category]


class _Points(BaseModel):
    images: list[_Image]
    annotations: list[_Keypoints]


def boxes_from_coco(file: str, document: Json, names: Sequence[str]) -> list[Json]:
    """For each photo, its `objects` and the `size` that they were drawn at. The first also has the `categories`."""
    data = _validated(_Boxes, file, document)
    categories = sorted({each.id: each.name for each in data.categories}.items())
    if stray := {each.category_id for each in data.annotations} - dict(categories).keys():
        raise InputError(f"{file}: an annotation has the category_id {min(stray)}; add that to `categories`")
    labels: list[Json] = []
    for image, annotations in _by_photo(file, data, names):
        objects = []
        for each in annotations:
            left, top, width, height = each.bbox
            box = [left, top, left + width, top + height]
            objects.append({"category": each.category_id, "box": box, "crowd": bool(each.iscrowd)})
        labels.append({"objects": objects, "size": [image.width, image.height]})
    if 0 < max((max(each["box"]) for label in labels for each in label["objects"]), default=0) <= 2:
        raise InputError(f"{file}: the boxes seem to be fractions; a `bbox` is [left, top, width, height] in pixels")
    return [labels[0] | {"categories": categories}, *labels[1:]]


def points_from_coco(file: str, document: Json, names: Sequence[str]) -> list[Json]:
    labels = []
    for image, annotations in _by_photo(file, _validated(_Points, file, document), names):
        marked = [each.keypoints for each in annotations if any(each.keypoints[2::3])]
        if len(marked) != 1:
            raise InputError(
                f"{file}: {image.file_name} has {len(marked)} annotations with keypoints, and the model gives one set "
                "for each photo; crop the photos to one each"
            )
        if len(values := marked[0]) % 3:
            raise InputError(f"{file}: the keypoints of {image.file_name} must be x, y and visibility for each point")
        points = [values[start : start + 2] if values[start + 2] else None for start in range(0, len(values), 3)]
        labels.append({"points": points, "size": [image.width, image.height]})
    return labels


def _validated(form: type[BaseModel], file: str, document: Json) -> Json:
    try:
        return form.model_validate(document)
    except ValidationError as failure:
        error = failure.errors()[0]
        fault = f"{'.'.join(map(str, error['loc']))}: {error['msg']}" if error["loc"] else "it is no JSON object"
        raise InputError(f"{file} is not in COCO's format, with {some_of(form.model_fields)}; {fault}") from None


def _by_photo(file: str, data: Json, names: Sequence[str]) -> list[tuple[_Image, list[Json]]]:
    annotations = collections.defaultdict(list)
    for each in data.annotations:
        annotations[each.image_id].append(each)
    ids = collections.Counter(image.id for image in data.images)
    if repeated := [each for each, count in ids.items() if count > 1]:
        raise InputError(f"{file}: several images have the id {repeated[0]}; give each its own")
    if stray := [each for each in annotations if each not in ids]:
        raise InputError(f"{file}: an annotation has the image_id {stray[0]}; add that to `images`, or remove it")
    known, images = Names(names), dict[str, _Image]()
    for image in data.images:
        if (name := known.named_by(image.file_name.strip(), file)) and images.setdefault(name, image) is not image:
            raise InputError(f"{file}: `images` lists {name} twice; keep one")
    if absent := [name for name in names if name not in images]:
        raise InputError(f"{file} does not list {some_of(absent, 5)} under `images`; add them, or remove the files")
    return [(images[name], annotations[images[name].id]) for name in names]


def number_categories(
    categories: list[Json],
    used: set[int],
    classes: list[str],
    count: int | None,
    offset: int | None,
    notes: list[str],
) -> dict[int, int]:
    """The model's class for each category in use: by a stated offset, by name, or in the order of their ids."""
    names = dict(categories)
    if offset is not None:
        if min(used) + offset < 0 or (count and max(used) + offset >= count):
            raise InputError(
                f"with `label_offset`, the categories run from {min(used) + offset} to {max(used) + offset}, "
                "past the model's classes"
            )
        return {category: category + offset for category in used}
    by_name = zip(names, find_classes(names.values(), classes), strict=True)
    named = {category: number for category, number in by_name if number is not None}
    if used <= named.keys():
        return named
    # Roboflow lists the data set itself as category 0.
    ids = list(names)[1:] if count == len(names) - 1 and 0 in names.keys() - used else list(names)
    in_order = {category: number for number, category in enumerate(ids)}
    if len(ids) == count and all(in_order.get(category) == number for category, number in named.items()):
        if count > 1:
            notes.append("evaluation: the categories are taken as the model's classes in the order of their ids")
        return in_order
    if classes:
        raise InputError(unknown("class", names[min(used - named.keys())], classes))
    raise InputError(
        f"there are {len(names)} categories, and the model has {count or 'an unknown number of'} classes; name those "
        "in `model.classes`, or set `label_offset`"
    )

"""What timm's config.json says of a model."""

import json
import math
from pathlib import Path

from edgepipe.engine.task import Json
from edgepipe.errors import InputError
from edgepipe.manifest.fields import name_from
from edgepipe.manifest.preprocess import Preprocess

_RESIZE_MODES = {"center": "short_side", "squash": "stretch", "border": "letterbox"}


def read_timm_config(path: Path) -> tuple[str, Json]:
    """Its name, and the preprocessing that timm evaluates it with."""
    try:
        config = json.loads(path.read_bytes())
        trained = config["pretrained_cfg"]
        sides, mode = trained["input_size"][1:], _RESIZE_MODES[trained.get("crop_mode", "center")]
        scaled = [math.floor(side / trained.get("crop_pct", 0.875)) for side in sides]
        size = max(scaled) if mode == "short_side" else scaled
        settings = {key: [255 * value for value in trained[key]] for key in ("mean", "std")}
        resize = {"mode": mode, "size": size, "interpolation": trained["interpolation"]}
        preprocess = Preprocess.model_validate({"resize": resize, "crop": sides, **settings})
        # `inspect` shows it for a manifest, which takes `pad` only in a letterbox.
        unused: Json = {"function": True} | ({} if mode == "letterbox" else {"resize": {"pad"}})
        return name_from(config["architecture"]), preprocess.model_dump(exclude=unused)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path.name} is not the configuration of a timm model; export the model in a step") from None

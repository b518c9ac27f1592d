import json

import pytest

from edgepipe.manifest.preprocess import Preprocess
from edgepipe.models.frameworks.timm_config import read_timm_config


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_the_preprocessing_that_inspect_shows_can_be_pasted_into_a_manifest(project, mode):
    trained = {"input_size": [3, 8, 8], "crop_mode": mode, "mean": [0.5], "std": [0.5], "interpolation": "bicubic"}
    _, shown = read_timm_config(
        project.write("config.json", json.dumps({"architecture": "a", "pretrained_cfg": trained}))
    )
    assert Preprocess.model_validate(shown).mean == [127.5]
    assert ("pad" in shown["resize"]) == (mode == "border")

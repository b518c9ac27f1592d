import os
from pathlib import Path

import pytest
from hypothesis import settings
from project import Project

import edgepipe  # noqa: F401  switches telemetry off before a test loads onnxruntime

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def test_data():
    if not os.environ.get("EDGEPIPE_TEST_DATA"):
        pytest.skip("EDGEPIPE_TEST_DATA does not name the folder of third-party models and photos")
    return Path(os.environ["EDGEPIPE_TEST_DATA"]).resolve()

import os
from pathlib import Path

import pytest
from hypothesis import settings
from lab.fixture import Lab, unpack_packages, why_no_lab
from project import Project
from web import serving

import edgepipe  # noqa: F401  switches telemetry off before a test loads onnxruntime

# A developer's shared cache would make cold runs warm, and no test may look for a cloud's credentials.
for name in ("EDGEPIPE_SHARED_CACHE", "EDGEPIPE_SHARED_CACHE_READ_ONLY"):
    os.environ.pop(name, None)
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def needs(reason):
    """For what CI installs: there, a skip would hide a hole."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def lab_packages():
    if reason := why_no_lab():
        needs(f"this machine cannot host the lab of test devices: {reason}")
    return unpack_packages()


@pytest.fixture
def equipped(project, tmp_path_factory, worker_id):
    """`project`, with a cache that all such tests share, so that it keeps its converters and runners."""
    base = tmp_path_factory.getbasetemp()
    project.env["EDGEPIPE_CACHE"] = str((base if worker_id == "master" else base.parent) / "shared-cache")
    project.env["OMP_WAIT_POLICY"] = "passive"  # ncnn's threads would spin against the other tests
    return project


@pytest.fixture
def lab(lab_packages, project, tmp_path_factory):
    """Fresh devices for each test. `project` runs inside their namespaces, with a cache that keeps its runners."""
    if "shared-cache" not in project.env["EDGEPIPE_CACHE"]:
        project.env["EDGEPIPE_CACHE"] = str(tmp_path_factory.getbasetemp() / "lab-cache")
    with Lab(lab_packages) as running:
        project.prefix = running.prefix
        yield running


@pytest.fixture
def server(project):
    with serving(project) as running:
        yield running


@pytest.fixture
def test_data():
    if not os.environ.get("EDGEPIPE_TEST_DATA"):
        pytest.skip("EDGEPIPE_TEST_DATA does not name the folder of third-party models and photos")
    return Path(os.environ["EDGEPIPE_TEST_DATA"]).resolve()

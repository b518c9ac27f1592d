import re
import shutil
from pathlib import Path

import pytest

from edgepipe.cli.main import main
from edgepipe.manifest.pipeline import load_suite
from edgepipe.manifest.schema import Manifest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


@pytest.mark.parametrize("text", re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL), ids=lambda _: "")
def test_manifests_in_the_manual_are_valid(project, text):
    shutil.copytree(ROOT / "manifests", project / "manifests")
    assert load_suite(project.write("here/net.yaml", text)).experiments[0].variants


@pytest.mark.parametrize("path", sorted([*ROOT.glob("manifests/*.yaml"), *ROOT.glob("pipelines/*.yaml")]), ids=str)
def test_shipped_manifests_are_valid(path):
    assert all(each.variants for each in load_suite(path).experiments)


def test_the_manual_names_every_key_and_command():
    schema = Manifest.model_json_schema()
    keys = {key for section in [schema, *schema["$defs"].values()] for key in section["properties"]}
    code = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", MANUAL, re.DOTALL))))
    assert not (keys | main.commands.keys()) - code


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text()):
            headings = re.findall(
                r"^#+ (.*)", (page.parent / (file or page.name)).read_text(errors="replace"), re.MULTILINE
            )
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ], (page, anchor)

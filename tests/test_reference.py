from pathlib import Path

from edgepipe.manifest.reference import reference_page


def test_the_page_is_current(project):
    page = Path(__file__).parent.parent / "docs/reference.md"
    remedy = "run `edgepipe schema --markdown > docs/reference.md`"
    assert page.read_text(encoding="utf-8") == project.cli("schema", "--markdown").stdout, remedy


def test_every_key_has_a_description():
    assert not [row for row in reference_page().splitlines() if row.endswith("|  |")]

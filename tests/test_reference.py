from pathlib import Path


def test_the_page_is_current(project):
    page = Path(__file__).parent.parent / "docs/reference.md"
    remedy = "run `edgepipe schema --markdown > docs/reference.md`"
    assert page.read_text(encoding="utf-8") == project.cli("schema", "--markdown").stdout, remedy

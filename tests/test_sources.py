import hashlib
import zipfile
from pathlib import Path

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st
from web import CONTENT

from edgepipe.sources.source import parse_source, without_credentials

PIN = hashlib.sha256(CONTENT).hexdigest()


def fetch(project, source, status=0):
    project.manifest(steps={"get": {"inputs": {"a": source}, "outputs": {"b": "b"}, "run": "cp -R {{ inputs.a }} b"}})
    return project.run(status=status)


def fetched(project):
    return project / "results/net/steps/get/b"


def test_a_download_is_retried_and_then_needs_no_network(project, server):
    server.script = [503, "cut"]
    source = {"url": f"{server.url}/w.bin", "sha256": PIN.upper()}
    assert "attempt 2 failed" in fetch(project, source).stderr
    assert fetched(project).read_bytes() == CONTENT
    assert fetch(project, source)["tasks"]["ran"] == 0
    assert len(server.requests) == 3


def test_wrong_content_is_refused_and_not_cached(project, server):
    for _ in range(2):
        assert f"has sha256 {PIN}" in fetch(project, {"url": f"{server.url}/w.bin", "sha256": "0" * 64}, 2).stderr
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("script", "status", "message"),
    [([404], 2, "404"), (["page"], 2, "is a web page"), ([500] * 4, 1, "in 4 attempts")],
)
def test_a_failed_download_says_why_and_shows_no_credentials(project, server, script, status, message):
    server.script = list(script)
    answer = fetch(project, server.url.replace("://", "://me:hunter2@") + "/w.bin?token=hunter3", status)
    assert message in answer.stderr
    assert "hunter" not in answer.stdout + answer.stderr
    assert len(server.requests) == len(script)


def test_an_untrusted_certificate_is_refused(project, server):
    trustme.CA().cert_pem.write_to_path(project.root / "ca.pem")
    assert "certificate is not trusted" in fetch(project, f"{server.url}/w.bin", 1).stderr


def test_hugging_face_gets_the_revision_and_the_token(project, server):
    project.env |= {"HF_ENDPOINT": server.url, "HF_TOKEN": "hf_secret"}
    assert "hf_secret" not in fetch(project, "hf://owner/repo@v1/onnx/w.bin").stdout
    assert server.requests == [(f"/owner/repo/resolve/{server.commit}/onnx/w.bin", "Bearer hf_secret")]
    assert fetched(project).read_bytes() == CONTENT


def test_files_come_out_of_a_wheel_which_is_needed_once(project):
    wheel = project.write("wheels/pics-1.0-py3-none-any.whl", b"")
    with zipfile.ZipFile(wheel, "w") as archive:
        for name in ("a.png", "b.png", "c.txt"):
            archive.writestr(f"pics/{name}", name)
        archive.writestr("pics-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: pics\nVersion: 1.0\n")
        archive.writestr("pics-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("pics-1.0.dist-info/RECORD", "")
    project.env |= {"UV_FIND_LINKS": wheel.parent.as_uri(), "UV_OFFLINE": "1"}
    fetch(project, "pypi://pics==1.0/pics/*.png")
    assert sorted(path.name for path in fetched(project).iterdir()) == ["a.png", "b.png"]
    wheel.unlink()
    assert 'did you mean "pics/c.txt"' in fetch(project, "pypi://pics==1.0/pics/c.tx", 2).stderr


def test_a_local_file_can_be_pinned_and_a_typo_gets_a_suggestion(project):
    project.write("weights.bin", CONTENT)
    answer = fetch(project, {"url": "weights.bin", "sha256": PIN})
    assert answer["provenance"]["inputs"]["steps.get.inputs.a"] == {"source": "weights.bin", "sha256": PIN}
    assert "the manifest pins" in fetch(project, {"url": "weights.bin", "sha256": "0" * 64}, 2).stderr
    assert 'did you mean "weights.bin"' in fetch(project, "weigths.bin", 2).stderr


schemes = st.sampled_from(["", "https://", "HTTPS://h/", "hf://o/r/", "pypi://a==1/", "step://", "timm://", "ftp://"])
pieces = st.sampled_from([*"a.@:/?#[ 猫", "..", "%2F", "%00", "%2e%2e"])


@given(schemes, st.lists(pieces, max_size=8).map("".join))
def test_any_source_is_refused_or_has_a_plain_file_name(scheme, rest):
    try:
        name = parse_source(scheme + rest, Path(), "shown").file_name
    except ValueError as error:
        assert str(error).startswith(("expected", "unknown"))  # noqa: PT017
    else:
        assert name not in ("", ".", "..")
        assert not {"/", "\0"} & set(name)


@given(st.sampled_from(["https", "HTTP", "ssh", "socks5"]), st.sampled_from(["me", "me@home", ""]), st.text("X:/?#%'"))
def test_any_password_is_taken_out_of_a_url(scheme, user, odd):
    for password in (f"X{odd}X", f"X{odd}@X"):
        assert without_credentials(f"got {scheme}://{user}:{password}@host/a@b") == f"got {scheme}://host/a@b"


@pytest.mark.parametrize("url", ["ssh://pi@board:22", "hf://o/r@v1/f", "https://host:8080/a@2x.png", "adb://[::1]:55"])
def test_a_url_without_credentials_is_shown_whole(url):
    assert without_credentials(url) == url

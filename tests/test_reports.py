import csv
import io
import json
import os
import shutil
import xml.etree.ElementTree as ET

import pytest
from conftest import needs
from histories import ID, document, store, variant
from markdown_it import MarkdownIt
from selenium import webdriver
from selenium.webdriver.common.by import By

from edgepipe.results.document import Judgement, Status, Verdict

HOSTILE = "=1+1 </script></svg><img src=x onerror=alert(1)> \\| `*[a](b)* @all &amp; \x1b[31m 夜"


@pytest.fixture
def stored(project):
    def provenance(model):
        inputs = {"model.source": {"source": HOSTILE, "sha256": model * 64}}
        return {"inputs": inputs, "devices": {"host": {"cpu": HOSTILE + model}}, "manifest": {"name": HOSTILE}}

    for number in range(5):
        store(project, document(number, [variant(10 + number / 10), variant(9, HOSTILE)], **provenance("a")))
    last = document(
        5,
        [
            variant(100, regression=Judgement(Verdict.REGRESSED, HOSTILE, change=9)),
            variant(9, HOSTILE, metrics={HOSTILE: 0.5}, regression=Judgement(Verdict.UNCHANGED, "", change=-0.01)),
            variant(None, "host/broken/cpu/fp32", status=Status.FAILED, error=HOSTILE),
            variant(20, "host/qemu/cpu/fp32", emulated=True),
        ],
        **provenance("b"),
    )
    last.vanished, last.notes = ["host/gone/cpu/fp32"], [HOSTILE]
    layers = [{"name": HOSTILE, "type": "Conv", "where": "cpu", "time": 2.0, "unit": "ms", "rise": 0.1}]
    found = {"format": 1, "variants": [{"id": ID, "layers": layers, "model_sha256": "0" * 64}]}
    project.write(f"{last.run_dir}/profile.json", json.dumps(found))
    project.write("results/net/diagnosis.json", json.dumps(found))
    store(project, last)
    return project


@pytest.fixture
def browser(tmp_path, monkeypatch):
    monkeypatch.setenv("SE_AVOID_STATS", "true")
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or needs("chromium is not installed")
    quiet = (
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
        "disable-quic",
        "no-first-run",
    )
    for flag in (
        "headless",
        "disable-gpu",
        f"user-data-dir={tmp_path / 'profile'}",
        *quiet,
        *["no-sandbox"] * (os.geteuid() == 0),
    ):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.ChromeService(shutil.which("chromedriver") or needs("chromedriver is not installed"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


@pytest.mark.long
def test_the_page_in_a_browser(stored, browser):
    browser.get((stored / stored.cli("report", "--json")["path"]).as_uri())

    def texts(selector):
        return [each.get_attribute("textContent") for each in browser.find_elements(By.CSS_SELECTOR, selector)]

    assert texts("h1") == ["1 regressed, 1 failed, 1 vanished, 1 unchanged, 2 not judged."]
    assert HOSTILE in texts("#findings li")[0]
    assert (len(texts("img, a, iframe")), len(texts("script"))) == (0, 1)
    assert texts(".changes td")[:3] == ["input model.source", "a" * 12, "b" * 12]
    kinds = [each.get_attribute("class").split()[1] for each in browser.find_elements(By.CSS_SELECTOR, "svg")]
    assert kinds == ["intervals", "scatter", "history", "history", "bars", "bars"]
    assert len(texts(".intervals .dot")) == 2  # the emulated one is not ranked
    assert "input model.source" in texts(".history .dots:has(.bad) title")[0]

    column = texts("#variants th").index("median ms") + 1
    for order in (["9.00", "20.0", "100", "-"], ["100", "20.0", "9.00", "-"]):
        browser.find_element(By.CSS_SELECTOR, f"#variants th:nth-child({column}) button").click()
        assert texts(f"#variants td:nth-child({column})") == order
    browser.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride", {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    )
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert not browser.get_log("browser")


def test_markdown_keeps_names_as_text(stored):
    text = stored.cli("report", "--format", "markdown").stdout
    page = ET.fromstring(f"<div>{MarkdownIt().enable('table').render(text)}</div>")
    assert "1 regressed" in "".join(page.find("h2").itertext())
    assert not {each.tag for each in page.iter()} & {"img", "a", "em", "script"}
    rows = [["".join(cell.itertext()) for cell in row] for row in page.find("table").iter("tr")]
    assert [row[rows[0].index("median ms")] for row in rows[1:]] == ["100", "9.00", "-", "20.0"]


def test_csv_holds_no_formula(stored):
    rows = list(csv.DictReader(io.StringIO(stored.cli("report", "--format", "csv").stdout)))
    assert [row["variant"] for row in rows][:2] == [ID, f"'{HOSTILE}"]
    assert [(float(row["median_ms"]), float(row["change"])) for row in rows[:2]] == [(100, 9), (9, -0.01)]
    assert rows[-1]["verdict"] == "vanished"


def test_junit_counts_each_kind(stored):
    stored.cli("report", "--format", "junit", "--to", "out/junit.xml")
    root = ET.parse(stored / "out/junit.xml").getroot()
    assert [root.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["5", "1", "1", "1"]
    assert root.find(".//error").text == HOSTILE.replace("\x1b", "?")


def test_a_diagnosis_of_another_model_is_not_shown(stored):
    path = stored / "results/net/diagnosis.json"
    path.write_text(path.read_text().replace("0" * 64, "1" * 64))
    assert "add most error" not in (stored / stored.cli("report", "--json")["path"]).read_text()

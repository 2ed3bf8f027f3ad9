import csv
import os
import shutil
from pathlib import Path

import onnx
import pytest
from markdown_it import MarkdownIt

import npuflow
from tests.support import HOSTILE, cli, need, save


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    need(chromium and driver, "chromium and chromedriver are not on PATH")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in (
        "headless",
        "disable-gpu",
        "disable-quic",
        "no-first-run",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
    ):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def visit(browser, path):
    browser.get(Path(path).resolve().as_uri())
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []
    return lambda selector: browser.find_elements("css selector", selector)


@pytest.fixture
def hostile_model():
    model = onnx.load(save("a = Conv(x, w) y = Sin(a)", w=(8, 8, 3, 3)))
    for node in model.graph.node:
        node.name = HOSTILE + node.op_type
    onnx.save(model, "model.onnx")
    return "model.onnx"


def test_the_page_shows_everything_and_its_table_sorts_and_filters(browser, example):
    report = npuflow.compile(example / "detector.onnx", 720, "out", backend="simulator", cut="auto")
    find = visit(browser, "out/report.html")
    assert find("#verdict")[0].text == "simulated, no NEF"
    assert "--calib FOLDER" in find("#findings")[0].text
    assert (len(find("#time rect")), len(find("#segments line.cut")), len(find("#snr polyline"))) == (
        len(report.layers),
        1,
        2,
    )
    by_time = sorted(report.layers, key=lambda layer: layer.time_ms)
    header = next(cell for cell in find("#layers th") if cell.text == "ms")
    header.click()
    assert find("#layers td")[0].text == by_time[-1].name
    header.click()
    assert next(layer for layer in by_time if layer.name == find("#layers td")[0].text).time_ms == by_time[0].time_ms
    find("#layers input")[0].send_keys("SIGMOID")
    assert sum(row.is_displayed() for row in find("#layers tbody tr")) == 8
    browser.set_window_size(500, 800)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_names_stay_text_in_the_browser(browser, hostile_model):
    cli("check", hostile_model, "-t", "720", "--html", "page.html")
    npuflow.prepare(hostile_model, 720, "old"), npuflow.prepare(hostile_model, 730, "new")
    cli("diff", "old", "new", "--html", "diff.html")
    for page in ("page.html", "diff.html"):
        find = visit(browser, page)
        assert (len(find("script")), "owned" in browser.title) == (1, False)
        assert '<script>document.title="owned"</script>' in find("table.sortable td")[0].text


def test_the_build_index_links_to_each_report(browser, example):
    npuflow.build(example / "nightly.yaml", "dist", only="730")
    find = visit(browser, "dist/index.html")
    find("tbody a")[0].click()
    assert browser.title.startswith("detector on kdp730")


def test_names_stay_text_in_the_terminal_markdown_and_spreadsheets(hostile_model):
    done = cli(
        "check",
        hostile_model,
        "-t",
        "720",
        "-v",
        "--csv",
        "layers.csv",
        "--markdown",
        "report.md",
        env=os.environ | {"COLUMNS": "120"},
    )
    assert ("\x1b" in done.stdout, "\\x1b[31m[b]" in done.stdout) == (False, True)
    rows = list(csv.DictReader(Path("layers.csv").read_text().splitlines()))
    assert [row["name"][:5] for row in rows] == ["'=1+1"] * 2
    assert float(rows[0]["time_ms"]) > 0
    rendered = MarkdownIt("commonmark").enable("table").render(Path("report.md").read_text())
    assert ("<script" in rendered, "<code>x" in rendered, "[b]|`x`Conv</td>" in rendered) == (False, False, True)


def test_the_worst_case_fits_one_screen_at_80_columns(reference):
    shutil.copy(reference("yolov5s"), ".")
    lines = cli("compile", "yolov5s.onnx", "--target", "kdp720").stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert len(lines) <= 40
    assert all(
        words in " ".join(" ".join(lines).split())
        for words in ("simulator's estimate", "36 nodes fall to the CPU", "Slowest", "report.json")
    )


def test_a_format_goes_to_stdout_but_never_over_the_input(hostile_model):
    assert cli("check", hostile_model, "-t", "720", "--markdown", "-").stdout.startswith("## model on kdp720")
    assert "is the input" in cli("check", hostile_model, "-t", "720", "--html", hostile_model, code=2).stderr

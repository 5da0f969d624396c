import os
import shutil
from pathlib import Path

import pytest

HOSTILE = ["=1+1 <b>x", '"><img src=x onerror=alert(1)>', "-2\t+3\n@x", "a #?%20;=1"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def opened(browser):
    """Open a report. Afterwards, it must have raised no error and asked for no other file."""
    page, events = browser.new_page(offline=True), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: events.append(what))
    page.on("requestfailed", lambda request: events.append(request.url))

    def open_(path):
        page.goto(Path(path).resolve().as_uri())
        return page

    yield open_
    page.close()
    assert not events


def test_names_stay_text_in_the_table(batch, picture, table_rows):
    names = [*HOSTILE, os.fsdecode(b"caf\xe9")]
    assert batch(*(picture(f"in/{name}.png") for name in names)).exit_code == 0
    rows = table_rows()
    assert rows.keys() == {*("'=1+1 <b>x", HOSTILE[1], r"'-2\t+3\n@x", "a #?%20;'=1", r"caf\udce9")}
    assert rows["'=1+1 <b>x"]["input"] == "'=1+1 <b>x.png"
    assert Path("out/results.tsv").read_text().count("\n") == 6


def test_names_stay_text_in_the_report(batch, picture, opened):
    Path("<i>bad.png").touch()
    batch(*(picture(f"in/{name}.png") for name in HOSTILE), "<i>bad.png")
    page = opened("out/report.html")
    assert "=1+1 <b>x =1+1 <b>x.png" in page.locator("h3").all_text_contents()
    assert "<i>bad.png: the file is empty" in page.locator("#failed").inner_text()
    assert page.locator("b, [onerror], #failed i").count() == 0
    page.locator("article", has_text="%20").locator("a").click()
    page.wait_for_url("**/overview.png")
    assert page.evaluate("document.images[0].naturalWidth") > 500


def test_the_report_stands_alone_with_the_unusual_first(batch, picture, opened):
    for number, dark in enumerate([10, 10, 11, 14, 10, 9, 10, 19]):
        picture(f"in/p{number}.png", dark)
    batch("in")
    page = opened(shutil.copy("out/report.html", "alone.html"))
    cards = page.locator("article")
    names = cards.evaluate_all("cards => cards.map(card => card.dataset.name)")
    assert names[0] == "p7" and sorted(names) == [f"p{number}" for number in range(8)]
    assert "class 1 share is high: 95.0%, median 50.0%" in cards.first.inner_text()
    assert page.locator("article img").count() == 8
    page.wait_for_function("() => document.images[0].naturalWidth > 300")
    assert "95.0%" in page.locator("#spread").inner_text()
    page.get_by_role("searchbox").fill("P4")
    assert page.locator("article:visible h3").all_text_contents() == ["p4 p4.png"]

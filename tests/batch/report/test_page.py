"""The report as a reviewer meets it: copied alone, in Chromium and in Firefox."""

import json
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from selenium.webdriver import ActionChains, Keys

import fcmseg
from fcmseg.base.summary import checksum
from fcmseg.batch.report.entries import read_entry
from fcmseg.batch.report.page import write_page
from fcmseg.batch.report.pictures import Pictures
from fcmseg.batch.report.table import table_lines
from fcmseg.cli.main import main
from fcmseg.load.source import load_image
from fcmseg.maps.layout import TableLayout
from fcmseg.render.preview import draw_preview

pytestmark = pytest.mark.slow

DARK = {"sub-01": 10, "sub-02": 10.2, "sub-10": 9.8, "Zoë": 10, "odd": 19, "old": 10, "gone": 10}
LONG = "a_long_name_" * 9
CURRENT = ["odd", "sub-01", "sub-02", "sub-10", "Zoë"]
UNCOVERED = """(box => it.contains(document.elementFromPoint(box.x + 3, box.y + box.height / 2)))
    (it.getBoundingClientRect())"""
ORANGE_PIXELS = """it.getContext("2d").getImageData(0, 0, it.width, it.height).data
    .filter((value, i, all) => i % 4 == 0 && value > 200 && all[i + 2] < 60).length"""


def command(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def save_scan(path, dark):
    """A volume of 1,600 ml whose first `dark` slices of 20 are dark."""
    order = np.arange(8000).reshape(20, 20, 20).T
    voxels = (np.where(order < round(400 * dark), 40, 200) + order % 3).astype("i2")
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([5, 5, 8, 1.0])), path)


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    """A study with every status, of which nothing is left but a copy of the report."""
    folder = tmp_path_factory.mktemp("study")
    (scans := folder / "scans").mkdir()
    for name, dark in DARK.items():
        save_scan(scans / f"{name}.nii.gz", dark)
    (scans / f"{LONG}.nii.gz").touch()
    words = "--preset", "plain", "--c", 2, "--save", "preview"
    command(scans / "sub-01.nii.gz", *words, "-o", folder)
    words += ("--model", folder / "sub-01", "-o", folder / "Pilot")
    command(scans, *words)
    save_scan(scans / "old.nii.gz", 1), (scans / "gone.nii.gz").unlink()
    command(scans, *words)
    alone = shutil.copy(folder / "Pilot/report.html", tmp_path_factory.mktemp("alone"))
    shutil.rmtree(folder)
    return alone


def edited_brain(folder, **changes):
    summary = json.loads((Path(__file__).parents[2] / "stored/format-1/brain.json").read_text())
    summary |= {"files": {}, **changes}
    Path(folder).mkdir(parents=True)
    Path(folder, "summary.json").write_text(json.dumps(summary | {"checksum": checksum(summary)}))


def colored(page, red, green, blue):
    """How many pixels of this color each canvas has."""
    count = f"""it.getContext("2d").getImageData(0, 0, it.width, it.height).data
        .filter((_, i, all) => i % 4 == 0 && all[i] == {red} && all[i + 1] == {green}
            && all[i + 2] == {blue}).length"""
    return page.each("canvas", count)


def names(page):
    return page.texts("tbody .name")


def view(page, name):
    page.driver.find_element("xpath", f"//tbody//button[.='{name}']").click()
    return drawn(page, name)


def drawn(page, name):
    """The viewer's pictures, by their names, once they are this result's and have been drawn."""
    ready = "it.ariaLabel.startsWith(arguments[1]) && Math.abs(it.width - it.clientWidth) < 2"
    script = f"return [...document.querySelectorAll('canvas')].map((it) => {ready})"
    page.wait(lambda: set(page.run(script, None, f"{name}:")) == {True})
    return page.each("canvas", "it.ariaLabel")


def viewed(page):
    return next(iter(page.each("[open] #viewer-name", "it.firstChild.textContent")), None)


def wait_until_closed(page):
    """Closing goes back in the history, which draws the page again a moment later."""
    page.wait(lambda: not viewed(page) and not page.run("return history.state?.viewed"))


def test_the_table_has_a_row_for_each_input_with_the_worst_first(opened, report):
    page = opened(report)
    assert names(page) == [LONG, "old", "gone", *CURRENT]
    statuses = ["failed", "outdated", "missing", "unusual", *["usual"] * 4]
    assert page.texts("tbody td[data-status]") == statuses
    assert "1 failed, 1 outdated, 1 missing, 1 unusual, 4 usual" in page.find("#tally").text
    assert "class 1 share is high: 95.0%, median 50.0%" in page.texts("tbody tr")[3]


def test_columns_sort_by_value_with_empty_cells_last(opened, report):
    page = opened(report)
    assert page.texts("[data-sort='0']") == ["class 1 label volume"]
    page.find("[data-sort='0']").click()
    assert (names(page)[0], names(page)[-2:]) == ("sub-10", ["odd", LONG])  # 784 ml, 1,520 ml
    page.find("[data-sort='0']").click()
    assert (names(page)[0], names(page)[-2:]) == ("odd", ["sub-10", LONG])


def test_search_finds_names_as_printed_and_says_when_it_does_not(opened, report):
    page = opened(report)
    wanted = {"sub-01.nii.gz": ["sub-01"], "scans/SUB-02.nii.gz": ["sub-02"], "zoe": ["Zoë"]}
    for search, found in {**wanted, "empty": [LONG], "nobody": []}.items():
        page.find("#search").clear(), page.find("#search").send_keys(search)
        assert names(page) == found
    assert page.find("#count").text == "No result matches “nobody”."


def test_going_back_and_reloading_keep_the_filter(opened, report):
    page = opened(report)
    page.find("#search").send_keys("sub-0")
    moves = (
        lambda: (view(page, "sub-02"), page.driver.back()),
        lambda: (page.find("[href='#methods']").click(), page.driver.back()),
        page.driver.refresh,
        lambda: (page.driver.get("about:blank"), page.driver.back()),
    )
    for move in moves:
        move()
        page.wait(lambda: not viewed(page))
        assert page.find("#search").get_property("value") == "sub-0"
        assert names(page) == ["sub-01", "sub-02"]


def test_plots_hold_the_current_results_and_lead_to_them(opened, report):
    page = opened(report)
    captions = page.texts(".plots figcaption b")
    assert {f"class {c} {what}" for c in "12" for what in ("label volume", "share")} <= set(
        captions
    )
    first = ".plots figure:first-child"
    assert sorted(text.split(":")[0] for text in page.texts(f"{first} circle")) == sorted(CURRENT)
    assert page.texts(f"{first} .ends > *") == ["least 784 mlsub-10", "most 1,520 mlodd"]
    page.find(f"{first} circle:last-child").click()
    assert viewed(page) == "odd"
    page.press(Keys.ESCAPE), wait_until_closed(page)
    page.run("arguments[0].focus()", page.find(f"{first} circle"))
    page.press(Keys.RIGHT, Keys.LEFT, Keys.ENTER)
    assert viewed(page) == "sub-10"


def test_the_viewer_shows_three_planes_with_outlines_to_switch(opened, report):
    page = opened(report)
    planes = ("axial", "coronal", "sagittal")
    slices = [f"sub-01: {plane} slice {n} of 5" for plane in planes for n in range(1, 6)]
    assert view(page, "sub-01") == slices
    assert min(page.each("canvas", "it.clientHeight")) >= 180
    assert all(page.each("canvas", ORANGE_PIXELS)[5:])  # The classes meet in an axial plane.
    page.press("o")
    assert not any(page.each("canvas", ORANGE_PIXELS))
    page.press(Keys.TAB * 12)
    assert page.each(":focus canvas", "it.ariaLabel") == slices[:1]
    assert page.each(":focus", "getComputedStyle(it).outlineStyle") == ["solid"]
    page.press(Keys.ENTER)
    page.wait(lambda: page.each("canvas", "it.height > 600") == [True])


def test_keys_step_and_mark_and_the_marks_last_and_are_downloaded(opened, report, tmp_path):
    page = opened(report)
    view(page, "odd")
    page.press("r", Keys.RIGHT, "a", Keys.RIGHT, "a", "a", Keys.LEFT)
    assert drawn(page, "sub-01") and "5 of 8 · usual · accepted" in page.find("#viewer-state").text
    page.driver.refresh()
    assert drawn(page, "sub-01")
    page.press(Keys.ESCAPE), wait_until_closed(page)
    assert page.texts(":focus") == ["sub-01"]
    assert page.texts("tbody [data-mark]") == ["", "", "", "rejected", "accepted", "", "", ""]
    page.find("#only [value='unmarked']").click()
    assert len(names(page)) == 6

    file = page.download(tmp_path / "downloads")
    assert file.name == "Pilot-reviewed.tsv" and file.read_bytes().startswith(b"\xef\xbb\xbf")
    table = pd.read_csv(file, sep="\t", index_col="name")
    assert table["review"].dropna().to_dict() == {"odd": "rejected", "sub-01": "accepted"}
    assert (len(table), table.loc["Zoë", "share_1"]) == (8, 0.5)


def test_it_names_its_study_and_method_and_explains_its_figures(opened, report):
    page = opened(report)
    assert page.driver.title == "Pilot · fcmseg report"
    assert f"fcmseg {fcmseg.__version__} · fuzzy c-means" in page.find("header").text
    terms = {"share", "volume, area", "between share", "partition coefficient", "outdated"}
    assert all(term in " ".join(page.texts("main dt")) for term in terms)
    methods = page.find("blockquote").text
    assert methods.startswith("5 images were segmented into 2 classes with fcmseg")
    assert "m = 2." in methods and "One model was applied to all." in methods
    assert all(page.each("a", "!!document.querySelector(it.getAttribute('href'))"))


def test_at_360_pixels(opened, report):
    page = opened(report, 360, 640)
    right = "it.getBoundingClientRect().right"
    assert page.each("html", "[innerWidth, it.scrollWidth <= it.clientWidth]") == [[360, True]]
    assert max(page.each("tbody .remarks, tbody td[data-status]", right)) <= 360
    lines = """(range => (range.selectNodeContents(it), range.getClientRects().length))
        (document.createRange())"""
    assert "1,520 ml" in page.texts(".remarks .number")
    assert max(page.each(".number", lines)) == 1
    page.find("[href='#plots']").click()
    on_top = "(box => document.elementFromPoint(box.x + 5, box.y + 5))(it.getBoundingClientRect())"
    assert page.each("#plots", f"{on_top} === it") == [True]
    page.run("scrollTo(0, 0)")
    view(page, "odd")
    assert max(page.each("#viewer :is(button, label, dd, li)", right)) <= 360
    assert min(page.each("canvas", "it.clientWidth")) >= 110
    page.find("#reject").click()
    assert "rejected" in page.find("#viewer-state").text


def test_painted_classes_keep_their_paints_and_a_switch_is_named_alone(opened, fcmseg_command):
    data = Path(__file__).parents[3] / "data"
    Path("list.csv").write_text(f"scan,strokes\n{data / 'photo.png'},{data / 'strokes.png'}\n")
    fcmseg_command("--inputs", "list.csv", "--standardize", "-o", "out")
    page = opened("out/report.html")
    assert "standardize" in (methods := page.find("blockquote").text) and "True" not in methods
    view(page, "photo")
    paints = ["rgb(230, 20, 20)", "rgb(20, 200, 40)", "rgb(20, 60, 230)"]
    assert page.each("#legend i", "it.style.borderColor") == paints
    blue = """it.getContext("2d").getImageData(0, 0, it.width, it.height).data
        .some((value, i, all) => value == 20 && all[i + 1] == 60 && all[i + 2] == 230)"""
    assert page.each("canvas", blue) == [True]


def test_what_was_not_compared_is_not_called_usual(opened, batch, picture):
    batch(picture("a.png", 2), picture("b.png"), picture("c.png", 19))
    page = opened("out/report.html")
    assert page.find("#tally").text == "3 inputs: 3 not compared"
    assert "their classes are not compared" in page.find("#groups").text
    assert page.texts(".plots figcaption")[:2] == ["class 1 share", "class 2 share"]


def test_results_without_a_preview_show_what_they_have(opened, batch, fcmseg_command, picture):
    """Release 0.1.0 wrote an overview only."""
    batch(picture("overview.png")), batch(picture("bare.png"), "--save", "labels")
    batch(picture("damaged.png"), "--save", "preview")
    Path("out/damaged/preview.json").write_text('[{"name": "')
    assert fcmseg_command("report", "out").exit_code == 0
    page = opened("out/report.html")
    assert view(page, "overview") == ["overview: overview"]
    assert page.each("canvas", "it.width")[0] > 800 and not page.find("#outlines").is_enabled()
    for name in ("damaged", "bare"):
        page.press(Keys.LEFT)
        page.wait(lambda: "has no picture" in page.find("#stacks").text)
        assert viewed(page) == name


def test_a_brain_with_hardly_any_white_matter_is_flagged(opened, here, fcmseg_command):
    summary = json.loads((Path(__file__).parents[2] / "stored/format-1/brain.json").read_text())
    summary["classes"][2]["volume_ml"] = 1.6
    Path("out/brain").mkdir(parents=True)
    Path("out/brain/summary.json").write_text(json.dumps(summary))
    fcmseg_command("report", "out")
    assert "WM is only 0.1% of the brain (1.6 ml)" in opened("out/report.html").find("tbody").text


def test_names_stay_text(opened, batch, picture):
    hostile = ["<!--<script>$title", '"><img src=x onerror=alert(1)>', "=1+1 <b>x"]
    Path("<i>bad.png").touch()
    batch(*(picture(f"{name}.png") for name in hostile), "<i>bad.png", "-o", "<u>out")
    page = opened("<u>out/report.html")
    assert sorted(names(page)) == sorted([*hostile, "<i>bad"])
    assert view(page, hostile[2]) and page.find("#title").get_property("textContent") == "<u>out"
    assert not page.texts("u, [onerror], tbody :is(b, i)")


@pytest.fixture(scope="session")
def large_report(tmp_path_factory, sample_photo):
    """1,000 rows. Their pictures are made from one file, which is too large to go in as it is."""
    out = tmp_path_factory.mktemp("large")
    Image.fromarray(sample_photo).save(out / "photo.png")
    command(out / "photo.png", "--save", "preview", "-o", out)
    entry = read_entry(out, out / "photo/summary.json")
    assert (out / entry.picture[0]).stat().st_size > 50_000
    rows = [replace(entry, name=f"p{i}", picture=(entry.picture[0], str(i))) for i in range(1000)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Pictures, "_content", cache(Pictures._content))
        write_page(out / "report.html", "large", "", rows, {}, table_lines(rows, {}), out)
    return out / "report.html"


def test_a_thousand_results_stay_usable_in_50_megabytes(opened, large_report):
    assert 20e6 < large_report.stat().st_size <= 50e6
    page = opened(large_report)
    assert len(names(page)) == 1000 and page.each("html", "it.scrollHeight")[0] < 3000
    page.find("#search").send_keys("p999")
    assert view(page, "p999") == ["p999: picture"]
    assert page.each("canvas", "it.width")[0] > 800 and page.each("canvas", ORANGE_PIXELS)[0] > 1000


def test_figures_notes_and_search(opened, here, fcmseg_command, tmp_path):
    structures = [{"label": 17, "name": "Left-Hippocampus", "volume_ml": 3.9}]
    parcels = [{"label": 1024, "name": "ctx-lh-precentral", "volume_ml": 14, "thickness_mm": 2.5}]
    for name in "abcd":
        notes = ["volumes may be low; give `mask`"] * (name == "d")
        edited_brain(f"out/{name}", structures=structures, parcels=parcels, notes=notes)
    fcmseg_command("report", "out")
    page = opened("out/report.html")
    assert page.texts("tbody td[data-status]") == ["see note", *["usual"] * 3]
    assert page.texts("tbody .note") == ["volumes may be low; give --mask"]

    page.find("#everything").click()
    row = pd.read_csv(page.download(tmp_path / "downloads"), sep="\t").iloc[0]
    labels, cells = page.texts("th.figure"), page.texts("tbody tr:last-child td.number")
    for label, key, cell in zip(labels, page.each("th.figure", "it.title"), cells, strict=True):
        key = key.removeprefix("In results.tsv: ")
        assert set(label.split()) == set(key.split("_")) - {"ml", "mm", "percent"}
        if cell != row[key]:
            value = row[key] * (100 if "share" in key else 1)
            shown = float(cell.split()[0].replace(",", "").rstrip("%"))
            assert shown == pytest.approx(value, rel=0.005, abs=0.05)
    page.find("#everything").click()

    for search, shown, cells in (("hippocampus", 4, {"3.9 ml"}), ("thickness", 4, {"2.5 mm"})):
        page.find("#search").clear(), page.find("#search").send_keys(search)
        assert (len(names(page)), set(page.texts("td.number"))) == (shown, cells)
    page.find("tbody .name").click()
    assert page.each("#viewer-remarks li, #viewer-figures div:first-child", UNCOVERED) == [True] * 2


def test_search_finds_statuses(opened, report):
    page = opened(report)
    for search, found in {"failed": [LONG], "unusual": ["odd"], "usual": CURRENT[1:]}.items():
        page.find("#search").clear(), page.find("#search").send_keys(search)
        assert names(page) == found


def test_names_and_the_focus_stay_visible_on_a_phone(opened, report):
    page = opened(report, 360, 640)
    page.run("document.querySelector('thead th:last-child button').focus()")
    assert page.each("#scroller", "it.scrollLeft")[0] > 200
    assert page.each("tbody tr:first-child .name", "it.getBoundingClientRect().x > 0") == [True]
    for _ in page.texts("thead th")[1:]:
        ActionChains(page.driver).key_down(Keys.SHIFT).send_keys(Keys.TAB).key_up(
            Keys.SHIFT
        ).perform()
        assert page.each("thead :focus", UNCOVERED) == [True]


@pytest.mark.parametrize("size", [(1280, 800), (360, 640)])
def test_the_controls_and_the_enlarged_slice_stay_in_view(opened, report, size):
    page = opened(report, *size)
    view(page, "odd")
    page.find("figure:last-child .slices button").click()
    page.run("document.querySelector('#viewer-figures div:last-child').scrollIntoView()")
    assert all(page.each("#viewer :is(h2, #viewer-state, .bar button)", UNCOVERED))
    page.press("r", Keys.RIGHT)
    assert drawn(page, "sub-01") == ["sub-01: sagittal slice 1 of 5"]
    assert page.each("canvas", UNCOVERED) == [True]


def test_objects_are_outlined_and_a_large_field_zooms_and_pans(opened, fcmseg_command):
    field = np.zeros((2048, 2048), np.uint8)
    y, x = np.mgrid[:400, :400]
    field[100:500, 100:500] = 200 * (np.hypot(y % 100 - 50, x % 100 - 50) < 20)
    Path("in").mkdir(), Image.fromarray(field).save("in/field.png")
    fcmseg_command("in", "--c", 2, "--objects", 2, "--save", "preview", "-o", "out")
    page = opened("out/report.html")
    assert view(page, "field") == ["field: picture", "field: detail at full resolution"]
    assert page.each("#layers :checked", "it.value") == ["objects"]
    side = page.each("canvas", "it.width")[1]
    # A digital circle's outline has about 7 pixels for each of its radius.
    assert colored(page, 0, 255, 120)[1] == pytest.approx(16 * 7 * 20 * side / 512, rel=0.15)
    assert not any(page.each("canvas", ORANGE_PIXELS))
    page.press("1", "2")
    assert all(page.each("canvas", ORANGE_PIXELS)) and not any(colored(page, 0, 255, 120))

    page.press("+", "+"), drawn(page, "field")
    assert page.each("canvas", ORANGE_PIXELS) == [0]  # The middle is empty.
    for _ in range(4):
        ActionChains(page.driver, 0).drag_and_drop_by_offset(
            page.find("canvas"), 250, 250
        ).perform()
    side = 4 * page.each("canvas", "it.height")[0]
    assert page.each("canvas", ORANGE_PIXELS)[0] == pytest.approx(
        16 * 7 * 20 * side / 2048, rel=0.15
    )


def test_lesions_show_at_once_and_other_layers_on_request(opened, here, fcmseg_command):
    image = load_image(nibabel.Nifti1Image(np.ones((30, 30, 30), "f4"), np.eye(4)))
    lesions, template = np.zeros((2, *image.shape), np.uint8)
    lesions[2:4, 2:4, 2:4], template[8:22, 8:22, 8:22] = 1, 2
    layers = {"template fit": template, "lesions": lesions}
    edited_brain("out/scan", files={"preview.json": "0"})
    layout = TableLayout(np.ones(image.shape, np.uint8), np.array([image.data.size]))
    text = draw_preview(image, layout, np.uint8([3]), layers)
    Path("out/scan/preview.json").write_text(text)
    fcmseg_command("report", "out")
    view(page := opened("out/report.html"), "scan")
    assert page.texts("#legend li") == ["CSF", "GM", "WM", "lesions"]
    assert np.count_nonzero(colored(page, 255, 0, 255)) == 3 and not any(colored(page, 255, 30, 30))
    page.press("2")
    assert any(colored(page, 255, 30, 30))


def test_marks_belong_to_their_study_and_outlast_its_report(opened, batch, picture):
    Path("bad.png").touch()
    for folder in ("one", "two"):
        batch(picture("a.png"), "bad.png", "-o", f"{folder}/out")

    def marks(folder, *keys):
        shutil.copy(f"{folder}/out/report.html", "report.html")  # Firefox keeps marks by path.
        page = opened("report.html")
        if keys:
            page.find("tbody .name").click()
            page.press(*keys, Keys.ESCAPE), wait_until_closed(page)
        return page.texts("tbody [data-mark]")

    assert marks("one", "r", Keys.RIGHT, "a") == ["rejected", "accepted"]
    assert marks("two") == ["", ""]
    batch(picture("b.png"), "-o", "one/out")
    assert marks("one") == ["rejected", "accepted", ""]


def test_a_mark_from_a_report_of_0_2_0_stands_until_it_is_changed(opened, report):
    page = opened(report)
    page.run("""const { rows } = JSON.parse(document.getElementById("study").textContent);
        const { checksum } = rows.find((row) => row.name === "odd");
        localStorage.setItem(`fcmseg review ${checksum} odd`, "rejected")""")
    view(page, "odd")
    assert page.texts("#viewer-state [data-mark]") == ["rejected"]
    page.press("r")
    assert page.texts("#viewer-state [data-mark]") == ["unmarked"]


def test_a_reload_keeps_the_place_among_the_unmarked(opened, report):
    page = opened(report)
    page.find("#only [value='unmarked']").click()
    view(page, "odd")
    page.press("r", Keys.RIGHT, "a", Keys.RIGHT)
    page.driver.refresh()
    assert drawn(page, "sub-02") and page.find("#viewer-state").text.startswith("6 of 8")
    page.press(Keys.LEFT)
    assert viewed(page) == "sub-01"

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from click.testing import CliRunner
from PIL import ImageSequence

import fcmseg
from fcmseg.cli.main import main


def run(line, status=0, stdin=None):
    result = CliRunner().invoke(main, line.split(), input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def save(name, pixels, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(pixels).save(name, **options)


def noise(seed):
    return np.random.default_rng(seed).integers(0, 256, (40, 50, 3), np.uint8)


@pytest.fixture(autouse=True)
def pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("in/a.png", noise(0))
    save("in/b.png", noise(1) // 2)
    flag = np.zeros((10, 10, 4), np.uint8)
    flag[:6], flag[6:8] = (255, 0, 0, 255), (0, 0, 255, 255)
    save("flag.png", flag)


def test_a_folder_becomes_indexed_files_with_a_report():
    report = run("quantize in --c 16").stdout
    written = Path("fcmseg-out/a.png").read_bytes()
    expected = fcmseg.quantize(noise(0), 16)
    assert written == expected.to_png()
    assert f"PSNR {expected.psnr:.2f} dB" in report and f"{len(written):,} bytes" in report
    assert sorted(path.name for path in Path("fcmseg-out").iterdir()) == ["a.png", "b.png"]


def test_stdin_to_stdout():
    result = run("quantize - --c 4", stdin=Path("in/a.png").read_bytes())
    assert result.stdout_bytes == fcmseg.quantize(noise(0), 4).to_png()
    assert "4 colors" in result.stderr


@pytest.mark.parametrize(("words", "amount"), [("--dither", 1), ("--dither .5", 0.5)])
def test_dither_does_not_swallow_the_input(words, amount):
    png = run(f"quantize {words} in/a.png --c 8 -o -").stdout_bytes
    assert png == fcmseg.quantize(noise(0), 8, dither=amount).to_png()


def test_nothing_is_lost():
    run("quantize in/a.png --c 4 -o x.png")
    first, original = Path("x.png").read_bytes(), Path("in/a.png").read_bytes()
    assert "already done" in run("quantize in/a.png --c 4 -o x.png").stderr
    assert "--overwrite" in run("quantize in/a.png --c 8 -o x.png", 1).stderr
    assert "an input" in run("quantize in/a.png --palette x.png -o in --overwrite", 1).stderr
    assert "an input" in run("quantize in/b.png --palette x.png -o x.png --overwrite", 1).stderr
    assert "an input" in run("palette in/a.png -o in/a.png --overwrite", 1).stderr
    assert (Path("x.png").read_bytes(), Path("in/a.png").read_bytes()) == (first, original)
    run("quantize in/a.png --c 8 -o x.png --overwrite")
    assert Path("x.png").read_bytes() != first


def test_a_photo_comes_out_upright_and_without_its_metadata():
    exif = PIL.Image.Exif()
    exif.update({274: 6, 315: "secret"})
    save("phone.jpg", noise(0), exif=exif)
    png = run("quantize phone.jpg -o -").stdout_bytes
    assert PIL.Image.open(io.BytesIO(png)).size == (40, 50)
    assert b"secret" not in png


def test_a_shared_palette_is_the_same_in_every_file_and_a_bad_input_fails_alone():
    Path("in/c.png").write_bytes(b"not a picture")
    result = run("quantize in flag.png --shared --c 16 --pin #123456", 1)
    assert result.stderr.count("c.png") == 1
    files = [PIL.Image.open(f"fcmseg-out/{name}.png") for name in ("a", "b", "flag")]
    assert files[0].getpalette() == files[1].getpalette() == files[2].getpalette()
    assert [0x12, 0x34, 0x56] in np.reshape(files[0].getpalette(), (16, 3)).tolist()
    np.testing.assert_array_equal(files[2].convert("RGBA"), PIL.Image.open("flag.png"))
    assert np.asarray(files[0].convert("RGBA"))[..., 3].min() == 255


def test_too_low_a_quality_or_a_larger_file_writes_nothing():
    assert "below the least of 72" in run("quantize in/a.png --c 4 --quality 80", 1).stderr
    save("small.jpg", noise(0), quality=5)
    assert "larger" in run("quantize small.jpg --skip-if-larger").stderr
    assert not run("quantize small.jpg --skip-if-larger -o -", 1).stdout_bytes
    assert not Path("fcmseg-out").exists()


def test_a_skip_removes_no_file(contents_of):
    save("in/b.jpg", noise(0), quality=5)
    save("in/a.png", noise(0)[:5, :5])
    before = contents_of("in")
    line = "quantize in/b.jpg -o in --skip-if-larger"
    assert "b.png is not its result" in run(line, 1).stderr
    assert "b.png is left as it was" in run(f"{line} --overwrite").stderr
    run("quantize in/a.png -o in --skip-if-larger --overwrite")
    assert contents_of("in") == before


@pytest.mark.parametrize(
    "line",
    [
        "quantize in -o in/x.gif",
        "quantize in -o in/../in/x.apng",
        "quantize in -o in/x.png --fps 5",
        "quantize one -o one/x.gif",
        "quantize one -o one/x.png",
        "palette one -o one/x.png",
    ],
)
def test_an_output_in_the_input_folder_is_no_input(line, contents_of):
    save("one/a.png", noise(0))
    run(line)
    first = contents_of(".")
    for again in line, f"{line} --overwrite":
        assert "already done" in run(again).stderr
    assert contents_of(".") == first


def test_an_animation_among_its_frames_is_replaced_but_a_frame_is_not(contents_of):
    run("quantize in -o in/x.gif")
    assert "2 frames" in run("quantize in -o in/x.gif --c 4 --overwrite").stdout
    before = contents_of("in")
    assert "an input" in run("quantize in -o in/a.png --fps 5 --overwrite", 1).stderr
    assert contents_of("in") == before


@pytest.mark.slow
@pytest.mark.parametrize("buffering", ["", "1"])
@pytest.mark.parametrize("line", ["quantize in/a.png -o -", "palette in/a.png --c 99 --format css"])
def test_stdout_that_cannot_take_it_all_is_a_failure(line, buffering):
    resource = pytest.importorskip("resource")
    run(line)  # Compiled kernels are stored before the limit.
    with Path("piped").open("wb") as file:
        done = subprocess.run(
            [sys.executable, "-m", "fcmseg", *line.split()],
            stdout=file,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": buffering, "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        )
    assert done.returncode == 1 and b"cannot write to stdout: file too large" in done.stderr


def test_a_tree_is_mirrored_whatever_its_other_files(contents_of):
    save("site/img/en/hero.png", noise(0))
    run("quantize site/img --c 4 -o out")
    assert list(contents_of("out")) == ["en/hero.png"]
    for name in "de/hero.png", "hero.png", "de/logo.jpg", "de/logo.png":
        save(f"site/img/{name}", noise(1))
    assert "already done" in run("quantize site/img site/img/hero.png --c 4 -o out").stderr
    names = "de/hero.png de/logo_jpg.png de/logo_png.png en/hero.png hero.png"
    assert list(contents_of("out")) == names.split()


def test_compact_alone_is_half_and_swallows_no_input():
    png = run("quantize --compact in/a.png --c 32 -o -").stdout_bytes
    assert png == fcmseg.quantize(noise(0), 32, compact=0.5).to_png()


@pytest.mark.parametrize(("out", "kind"), [("x.gif", "GIF"), ("x.png", "PNG"), ("x.apng", "PNG")])
def test_several_inputs_are_frames_in_counting_order(out, kind):
    for number in 1, 2, 10:
        save(f"frames/{number}.png", np.full((4, 4), number, np.uint8))
    assert "4 frames" in run(f"quantize frames frames/2.png --fps 25 -o {out}").stdout
    film = PIL.Image.open(out)
    frames = [
        (f.convert("L").getpixel((0, 0)), f.info["duration"]) for f in ImageSequence.Iterator(film)
    ]
    assert (film.format, frames) == (kind, [(1, 40), (2, 40), (10, 40), (2, 40)])
    assert "an input" in run(f"quantize frames {out} -o {out} --fps 5 --overwrite", 1).stderr


@pytest.mark.parametrize("shared", ["", "--shared"])
def test_an_animation_stays_one_in_its_own_format(shared, contents_of):
    more = {"save_all": True, "append_images": [PIL.Image.fromarray(noise(1))]}
    for name in "a.gif", "a.png", "b.webp":
        save(f"mixed/{name}", noise(0), **more)
    save("mixed/still.gif", noise(0))
    run(f"quantize mixed --c 8 -o out {shared}")
    files = {name: PIL.Image.open(f"out/{name}") for name in contents_of("out")}
    found = {name: (file.format, file.n_frames) for name, file in files.items()}
    assert found == {
        "a.gif": ("GIF", 2),
        "a.png": ("PNG", 2),
        "b.png": ("PNG", 2),
        "still.png": ("PNG", 1),
    }
    assert (
        run("quantize - --c 8", stdin=Path("mixed/a.gif").read_bytes()).stdout_bytes[:3] == b"GIF"
    )


def test_a_still_picture_can_become_a_gif():
    run("quantize flag.png -o flag.gif")
    np.testing.assert_array_equal(
        PIL.Image.open("flag.gif").convert("RGBA"), PIL.Image.open("flag.png")
    )


@pytest.mark.parametrize("c", [1, 2, 5, 12])
def test_the_first_color_is_the_dominant_one(c):
    picture = np.full((100, 100, 3), (20, 70, 30), np.uint8)
    picture[:60] = np.linspace((200, 170, 20), (255, 230, 70), 100)
    save("field.png", picture)
    colors = json.loads(run(f"palette field.png --c {c} --json").stdout)["colors"]
    assert np.abs(picture[0] - colors[0]["rgb"]).max(axis=1).min() <= 3
    assert c == 1 or colors[-1]["hex"] == "#14461e"


@pytest.mark.parametrize("line", ["quantize padded.png -o -", "pngquant -o - padded.png"])
def test_the_black_border_of_a_16_bit_picture_stays_opaque(line):
    levels = np.pad(noise(0)[..., 0] | 64, 20)
    save("padded.png", levels * np.uint16(257))
    for png in run(line).stdout_bytes, fcmseg.quantize("padded.png").to_png():
        shown = np.asarray(PIL.Image.open(io.BytesIO(png)).convert("RGBA"))
        assert np.array_equal(shown[..., 0], levels) and (shown[..., 3] == 255).all()


def test_json_summary():
    summary = json.loads(run("quantize flag.png --json").stdout)
    assert (summary["c"], summary["psnr"], summary["quality"]) == (3, None, 100)
    assert summary["bytes"] == Path("fcmseg-out", summary["file"]).stat().st_size


def test_palette_lists_visible_colors_largest_first():
    assert run("palette flag.png").stdout == "#ff0000  75.0%\n#0000ff  25.0%\n"
    lines = run("palette in --c 3 --format json").stdout.splitlines()
    assert [len(json.loads(line)["colors"]) for line in lines] == [3, 3]
    assert json.loads(run("palette flag.png --json").stdout)["colors"][0]["hex"] == "#ff0000"


def test_palette_exports():
    run("palette flag.png -o flag.gpl")
    assert Path("flag.gpl").read_text().splitlines()[::3] == [
        "GIMP Palette",
        "255   0   0\t#ff0000",
    ]
    assert "--color-2: #0000ff;" in run("palette flag.png --format css").stdout
    run("palette flag.png --format png")
    strip = np.asarray(PIL.Image.open("fcmseg-out/flag_palette.png").convert("RGB"))
    assert (strip == [255, 0, 0]).all(axis=2).mean() == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    "line",
    [
        "quantize in --c 300",
        "quantize in -o x.png",
        "quantize in -o -",
        "quantize flag.png -o x.jpg",
        "quantize flag.png -o - --json",
        "quantize flag.png --quality high",
        "quantize flag.png --compact 2",
        "quantize in -o x.gif --fps 0",
        "quantize flag.png --pin nonsense",
        "quantize in --shared --palette flag.png",
        "palette flag.png --format css -o x.json",
    ],
)
def test_wrong_usage_writes_nothing(line):
    run(line, 2)
    assert sorted(path.name for path in Path().iterdir()) == ["flag.png", "in"]


def test_a_palette_of_one_is_the_mean_of_similar_colors():
    save("two.png", np.uint8([[10, 30]]))
    assert run("palette two.png --c 1").stdout == "#141414 100.0%\n"


def test_json_palettes_of_several_pictures_say_whose_they_are():
    lines = run("palette flag.png in/a.png --format json").stdout.splitlines()
    assert [json.loads(line)["input"] for line in lines] == ["flag.png", "a.png"]

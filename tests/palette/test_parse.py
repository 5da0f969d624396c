import numpy as np
import pytest

from fcmseg import InputError, quantize
from fcmseg.palette.parse import parse_color, read_colors
from fcmseg.palette.swatches import encode_swatches

EXPECTED = [(255, 0, 0, 255), (17, 34, 51, 255)]

FILES = {
    "plain.txt": "#ff0000\n#112233\n",
    "bare.hex": "FF0000\r\n112233",
    "marked.txt": "\ufeff#F00, #123",
    "titled.txt": "Brand colors 2024\n\n# a comment\nbrick: #ff0000\nink 0x112233\n\n",
    "table.csv": 'name;hex;share\n"brick";"#ff0000";0,5\n;;\nink;#112233;0,5\n',
    "numbers.csv": "r,g,b\n255,0,0\n17, 34, 51\n",
    "columns.csv": 'id,name,Blue,Green,Red\n1,"a, b",0,0,255.0\n2,facade,51,34,1.7e1\n',
    "spelled.tsv": "red\tgreen\tblue\n255\t0\t0\n17\t34\t51\n",
    "names.txt": "red\nrgb(17, 34, 51)\n",
    "paint.txt": ";paint.net Palette File\n;Colors: 2\nFFFF0000\nFF112233\n",
    "gimp.GPL": "GIMP Palette\nName: 1 2 3\n#note\n255   0   0\t#00ff00\n 17 34 51 A 1\n",
    "jasc.pal": "JASC-PAL\n0100\n2\n255 0 0\n17 34 51\n",
    "codes.json": '["#ff0000", "112233"]',
    "rows.json": "[[255, 0, 0], [17, 34, 51, 255]]",
    "lospec.json": '{"name": "Red", "author": "", "colors": ["ff0000", "112233"]}',
    "tokens.json": '{"brand": {"brick": {"$value": "#f00"}, "ink": {"r": 17, "g": 34, "b": 51}}}',
    "sheet.css": "/* #0f0 */ a:hover #fade { color: hsl(0deg 100% 50%); fill: url(#bad) }\n"
    ":root{--ink:rgb(17 34 51 / 100%);margin:0}",
    "variables.scss": "// #0f0\n$brick: red;\n$ink: #123;\n",
}


@pytest.mark.parametrize("name", FILES)
def test_palette_files_as_people_have_them(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name].encode())
    assert read_colors(tmp_path / name) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("typo.txt", b"#ff0000\n#ff00g0\n", "line 2: '#ff00g0' is not a color"),
        ("first.hex", b"ff00g0\n112233\n", "line 1"),
        ("gap.csv", b"r,g,b\nNaN,0,0\n1,2,3\n", "line 2"),
        ("cell.csv", b"name,hex\nbrick,ff00g0\nink,112233\n", "line 2"),
        ("short.hex", b"112233\nff000\n", "line 2"),
        ("range.gpl", b"GIMP Palette\n300 0 0\n", r"line 2: \[300, 0, 0\]"),
        ("fractions.json", b"[[0.5, 0.2, 1.0]]", "whole numbers"),
        ("modern.css", b"a { color: oklch(0.7 0.1 20) }", "oklch"),
        ("broken.json", b'["#fff",', "line 1"),
        ("empty.txt", b"", "no colors"),
        ("wide.txt", "#ff0000".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_fault_is_named_and_never_passed_over(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_colors(tmp_path / name)


def test_opacity():
    assert parse_color("#11223380") == parse_color("rgba(17, 34, 51, 0.5)") == (17, 34, 51, 128)
    assert parse_color("#ffffff00") == parse_color("transparent") == (0, 0, 0, 0)


@pytest.mark.parametrize("format", ["text", "json", "css", "gpl", "png"])
def test_every_export_reads_back(format, tmp_path):
    colors = np.array([[0, 0, 9], [17, 34, 51], [255, 200, 0]], np.uint8)
    path = tmp_path / f"export.{format.replace('text', 'txt')}"
    path.write_bytes(encode_swatches(colors, np.array([0.75, 0.25, 0]), format))
    np.testing.assert_array_equal(quantize(np.eye(2), palette=path).palette, colors)


def test_aseprites_palette_keeps_its_opacity(tmp_path):
    text = "GIMP Palette\nChannels: RGBA\n#\n  0 0 0 0\tNone\n254 91 89 128\tRed\n1 2 3 255 7\n"
    (tmp_path / "sprite.gpl").write_text(text)
    assert read_colors(tmp_path / "sprite.gpl") == [
        (0, 0, 0, 0),
        (254, 91, 89, 128),
        (1, 2, 3, 255),
    ]

"""The command's peak memory on large inputs, which must stay within the budget plus 300 MB.

Each job is first given 16 MB, which it must refuse, and then the budget that the refusal names.
The last rows run under the default budget, some on JPEGs as large as those of phones.
Inputs are those of "Across features and sizes".
"""

import math
import re
import subprocess
from collections.abc import Iterator

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from benchmarks.harness import FCMSEG, Bench, Row, duration
from benchmarks.scale import size_inputs as inputs
from fcmseg.base.settings.parsing import parse_bytes

TITLE = "The memory cap"
SHAPE, PYTHON_MB = (3872, 5160), 300
LARGE = [
    ((6144, 8192), ["--smooth --bias", "--save default,outlines"]),
    ((8736, 11_648), ["--objects 2", "--min-size 50", "--preset nuclei"]),
    ((12_240, 16_320), ["", "quantize"]),
]


def budget_named(bench: Bench, arguments: list[object]) -> str:
    command = [FCMSEG, *arguments, "-o", bench.scratch / "refused", "--max-memory", "16M"]
    said = subprocess.run(list(map(str, command)), capture_output=True, text=True).stderr
    return re.findall(r"--max-memory ([\d.]+[MG])", said)[-1]


def peak_row(bench: Bench, case: str, arguments: list[object], budget: str | None) -> Row:
    cost = bench.fcmseg(*arguments, *(["--max-memory", budget] if budget else []), repeats=1)
    most = parse_bytes(budget or "1G") // 2**20 + PYTHON_MB
    ours, allowed = f"{cost.megabytes:.0f} MB", f"budget {budget or 'by default'}"
    return Row(case, ours, allowed, duration(cost.seconds), f"≤ {most} MB", cost.megabytes <= most)


def measure(bench: Bench) -> Iterator[Row]:
    photo, deep = inputs.picture(bench, SHAPE), inputs.picture(bench, SHAPE, "16-bit")
    levels = np.asarray(Image.open(photo)) * np.uint16(13)
    bands, stack = bench.scratch / "bands.tif", bench.scratch / "stack.tif"
    values = np.dstack([levels, levels[::-1]])
    tifffile.imwrite(bands, values, photometric="minisblack", planarconfig="contig")
    tifffile.imwrite(stack, levels.reshape(-1, 968, 645))
    head, strokes = inputs.head(bench, 0.5), inputs.strokes(bench, SHAPE)
    jobs: dict[str, list[object]] = {
        "A 20 MP photo": [photo],
        "The same, `--save all`": [photo, "--save", "all"],
        "The same, `--smooth --bias`": [photo, "--smooth", "--bias"],
        "The same, with texture": [photo, "--features", "color,texture"],
        "The same, `--min-size 50`": [photo, "--min-size", 50],
        "The same, `--objects 2`": [photo, "--objects", 2],
        "The same, regions": [photo, "--preset", "regions"],
        "The same, strokes": [photo, "--strokes", strokes],
        "The same, `quantize --dither`": ["quantize", photo, "--dither", 1],
        "The same in 16 bits": [deep],
        "Six bands of 20 MP": [bands],
        "A stack of 60 million voxels": [stack],
        "Nuclei in a 20 MP section": [inputs.section(bench, SHAPE), "--preset", "nuclei"],
        "A 0.5 mm head": [head],
    }
    for case, arguments in jobs.items():
        yield peak_row(bench, case, arguments, budget_named(bench, arguments))
    for case in ("A 20 MP photo", "Six bands of 20 MP", "A 0.5 mm head"):
        yield peak_row(bench, case, jobs[case], None)
    for shape, options in LARGE:
        mosaic = np.tile(Image.open(photo), (4, 4, 1))[: shape[0], : shape[1]].copy()
        (path := bench.scratch / "phone.jpg").write_bytes(imagecodecs.jpeg8_encode(mosaic, 92))
        for words in map(str.split, options):
            case = f"{math.prod(shape) / 1e6:.0f} MP `{' '.join(words)}`".removesuffix(" ``")
            arguments = ["quantize", path] if words == ["quantize"] else [path, *words]
            yield peak_row(bench, case, [*arguments], None)

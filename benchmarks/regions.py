"""Regions are scored on BSDS500's 100 validation photos, against several people's drawings of each:
Rand index (higher is better), variation of information in bits (lower) and covering (higher).
Strokes are scored on ten photos by the object's intersection over union. The method's few constants
were tuned on these same photos, and are the same for all. Times are medians over the photos, from
an array in memory to its labels. Felzenszwalb has scale 500, sigma 0.8 and size 1000; GrabCut is
OpenCV's, with three iterations; the watershed floods the CIELAB gradient (σ 1.5) from the strokes.
gPb's scores are those of its authors' maps, cut at 0.2. napari draws in software, under Xvfb.
"""

import runpy
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_gradient_magnitude
from skimage.color import rgb2lab
from skimage.segmentation import felzenszwalb, watershed

import fcmseg
from benchmarks.harness import Bench, Row, duration, floor_row, speed_row
from fcmseg.features.deep_network import Network

TITLE = "Regions and strokes"
DEEP = "color,deep"
MEMORY_CAP = 600


def measure(bench: Bench) -> Iterator[Row]:
    scores = runpy.run_path(str(bench.tools / "scores.py"))
    large = bench.data / "photos" / "dragonfly_12mp.jpg"
    yield from command_rows(bench, large)
    yield napari_row(large)
    yield from stroke_rows(sorted((bench.data / "strokes").glob("*.jpg")), scores["cutout_iou"])
    yield from region_rows(sorted((bench.data / "bsds").glob("*.jpg")), scores["region_scores"])


def region_rows(files: list[Path], score: Callable[..., Any]) -> Iterator[Row]:
    cases = [(read(file),) for file in files]
    truths = [np.load(file.with_suffix(".npz"))["truths"] for file in files]

    def scored(method: Callable[..., np.ndarray]) -> tuple[np.ndarray, float]:
        labels, seconds = timed(method, cases)
        return np.mean([*map(score, labels, truths)], axis=0), seconds

    theirs, their_time = scored(partial(felzenszwalb, scale=500, sigma=0.8, min_size=1000))
    ours, our_time = scored(partial(labels_of, preset="regions"))
    yield scores_row("`--preset regions`", ours, "Felzenszwalb", theirs, (0.78, 1.85, 0.56))
    yield speed_row("Its time", our_time, "Felzenszwalb", their_time, 1)

    network_times, tokens = [], Network.tokens

    def timed_tokens(*arguments: Any) -> np.ndarray:
        start, found = time.perf_counter(), tokens(*arguments)
        network_times.append(time.perf_counter() - start)
        return found

    with patch.object(Network, "tokens", timed_tokens):
        ours, our_time = scored(partial(labels_of, preset="regions", features=DEEP))
    gpb = np.array([0.792, 1.74, 0.585])
    yield scores_row(f"With `--features {DEEP}`", ours, "gPb", gpb, (0.8, 1.65, 0.6))
    yield floor_row("Its time", our_time, "the network", float(np.median(network_times)), 1.5)
    ours, _ = scored(partial(labels_of, preset="regions", features="deep"))
    yield scores_row("With `--features deep`", ours, "gPb", gpb, (0.8, 1.65, 0.6))


def scores_row(
    case: str, ours: np.ndarray, peer: str, theirs: np.ndarray, target: tuple[float, ...]
) -> Row:
    shown = "{:.3f}, {:.2f}, {:.3f}".format
    met = ours[0] >= target[0] and ours[1] <= target[1] and ours[2] >= target[2]
    wanted = "≥ {:g}, ≤ {:g}, ≥ {:g}".format(*target)
    return Row(case, shown(*ours), f"{peer} {shown(*theirs)}", target=wanted, met=met)


def stroke_rows(files: list[Path], score: Callable[..., float]) -> Iterator[Row]:
    truths = [read(file.with_name(f"{file.stem}_truth.png"), "L") for file in files]

    def scored(method: Callable[..., np.ndarray], amount: str) -> tuple[float, float]:
        marks = [read(file.with_name(f"{file.stem}_{amount}.png"), "L") for file in files]
        found, seconds = timed(method, [*zip(map(read, files), marks, strict=True)])
        return np.mean([*map(score, (labels == 1 for labels in found), truths)]), seconds

    for amount, leads in ("few", (0.08, 0.2)), ("many", (0.02, None)):
        (cut, cut_time), (flood, _) = scored(grabcut, amount), scored(flooded, amount)
        for features, lead in zip(("color", DEEP), leads, strict=True):
            ours, seconds = scored(partial(labels_of, features=features), amount)
            gain = ours - max(cut, flood)
            yield Row(
                f"`--strokes`, {amount}, `--features {features}`",
                f"{ours:.3f}",
                f"GrabCut {cut:.3f}, watershed {flood:.3f}",
                f"{gain:+.3f}",
                f"≥ +{lead:g}" if lead else "",
                gain >= lead if lead else None,
            )
            if (amount, features) == ("many", "color"):
                yield speed_row("Its time", seconds, "GrabCut", cut_time, 5)


def napari_row(photo: Path) -> Row:
    script = Path(__file__).with_name("regions_napari.py")
    command = ["xvfb-run", "-a", sys.executable, script, photo]
    times = subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=300).stdout.split()
    seconds = np.array(times, float)
    return Row(
        "napari, 2 MP: from a new stroke to the new classes on the screen",
        duration(np.median(seconds)),
        result=f"{duration(seconds.max())} at most, of {len(seconds)}",
        target="< 0.3 s",
        met=seconds.max() < 0.3,
    )


def command_rows(bench: Bench, photo: Path) -> Iterator[Row]:
    marks, strokes = np.zeros((3000, 4000), np.uint8), bench.scratch / "strokes.png"
    marks[1480:1520, 1500:2300] = 1
    marks[200:240, 300:3700] = marks[2700:2740, 300:3700] = 2
    Image.fromarray(marks).save(strokes)
    plain = bench.fcmseg(photo, repeats=2)
    for case, *options in ("`regions`", "--preset", "regions"), ("strokes", "--strokes", strokes):
        cost = bench.fcmseg(photo, *options, repeats=2)
        ratio = cost.seconds / plain.seconds
        yield Row(
            f"Command, 12 MP, {case}",
            duration(cost.seconds),
            f"the plain command {duration(plain.seconds)}",
            f"{ratio:.2f}× its time, {cost.megabytes:.0f} MB",
            f"≤ 3×, ≤ {MEMORY_CAP} MB",
            ratio <= 3 and cost.megabytes <= MEMORY_CAP,
        )


def read(file: Path, mode: str = "RGB") -> np.ndarray:
    return np.array(Image.open(file).convert(mode))


def timed(method: Callable[..., np.ndarray], cases: list[Any]) -> tuple[list[np.ndarray], float]:
    """The method's results, and its median time."""
    results, times = [], []
    for case in cases:
        start = time.perf_counter()
        results.append(method(*case))
        times.append(time.perf_counter() - start)
    return results, float(np.median(times))


def labels_of(picture: np.ndarray, strokes: np.ndarray | None = None, **options: Any) -> np.ndarray:
    return fcmseg.segment(picture, strokes=strokes, **options).labels


def grabcut(picture: np.ndarray, strokes: np.ndarray) -> np.ndarray:
    mask = np.array([cv2.GC_PR_BGD, cv2.GC_FGD, cv2.GC_BGD], np.uint8)[strokes]
    cv2.setRNGSeed(0)
    cv2.grabCut(picture, mask, None, None, None, 3, cv2.GC_INIT_WITH_MASK)
    return np.where(np.isin(mask, (cv2.GC_FGD, cv2.GC_PR_FGD)), 1, 2)


def flooded(picture: np.ndarray, strokes: np.ndarray) -> np.ndarray:
    planes = np.moveaxis(rgb2lab(picture), -1, 0)
    slopes = [gaussian_gradient_magnitude(plane, 1.5) for plane in planes]
    return watershed(np.linalg.norm(slopes, axis=0), strokes)

"""Every feature on inputs that nothing was tuned on, at three sizes.

Pictures are mosaics of the CQ100 photos with a little noise, at 64 × 64, 2 MP and 20 MP. A
command's floor is a Python process that imports numba, plus reading the input and writing the same
files one after another with fcmseg's own reader and writers. Each row gives the command's time over
its floor at each size, and how time and peak memory grow from the second size to the third, which
is ten times larger (eight for brains).
Functions and estimators are timed beside scikit-fuzzy to convergence, tables on Gaussian blobs.
"""

import shutil
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import skfuzzy
import zarr
from PIL import Image
from scipy.ndimage import zoom
from sklearn.datasets import make_blobs

import fcmseg
from benchmarks.harness import Bench, Row, best_time, command_cost, duration, speed_row
from fcmseg.load import load_image
from fcmseg.sklearn import FuzzyCMeans
from fcmseg.write.maps import write_map
from fcmseg.write.png import encode_png

TITLE = "Across features and sizes"
SIZES = [(64, 64), (1224, 1632), (3872, 5160)]
MOST_OVER_FLOOR, MOST_GROWTH = 3, 10
PICTURE_CASES = [
    ("photo", []),
    ("16-bit", []),
    ("alpha", []),
    ("noise", []),
    ("photo", ["--c", 2]),
    ("photo", ["--c", 256]),
    ("photo", ["--c", "auto"]),
    ("photo", ["--method", "pcm"]),
    ("photo", ["--method", "gk"]),
    ("photo", ["--method", "gmm"]),
    ("photo", ["--smooth"]),
    ("photo", ["--bias"]),
    ("photo", ["--min-size", 50]),
    ("photo", ["--features", "color,xy"]),
    ("photo", ["--features", "color,texture"]),
    ("photo", ["--save", "all"]),
]


@cache
def picture(bench: Bench, kind: str, shape: tuple[int, int]) -> Path:
    rng = np.random.default_rng(0)
    photos = [Image.open(path).convert("RGB").resize((768, 512)) for path in bench.photos("cq100")]
    rows, columns = -(-shape[0] // 512), -(-shape[1] // 768)
    order = np.arange(rows * columns).reshape(rows, columns) % len(photos)
    rgb = np.vstack([np.hstack([photos[at] for at in row]) for row in order])[
        : shape[0], : shape[1]
    ]
    rgb = rgb ^ rng.integers(0, 2, rgb.shape, np.uint8)
    if kind == "16-bit":
        rgb = rgb * np.uint16(256) + rng.integers(0, 256, rgb.shape, np.uint16)
    elif kind == "alpha":
        ramp = np.linspace(-100, 600, shape[1]).clip(0, 255).astype(np.uint8)
        rgb = np.dstack([rgb, np.broadcast_to(ramp, shape)])
    elif kind == "noise":
        rgb = rng.integers(0, 256, rgb.shape, np.uint8)
    path = bench.scratch / f"{kind}-{shape[0]}.png"
    path.write_bytes(imagecodecs.png_encode(rgb, level=1))
    return path


def brain(bench: Bench, millimeters: float) -> Path:
    scan = nibabel.load(bench.data / "mri" / "colin27_t1.nii.gz")
    voxels = zoom(scan.get_fdata(dtype=np.float32), 1 / millimeters, order=1)
    voxels = np.where(voxels > 20, voxels + np.random.default_rng(0).normal(0, 3, voxels.shape), 0)
    affine = scan.affine @ np.diag([millimeters] * 3 + [1])
    path = bench.scratch / f"brain-{millimeters}.nii.gz"
    nibabel.save(nibabel.Nifti1Image((10 * voxels).astype(np.int16), affine), path)
    return path


def rewriting(file: Path, image: object, target: Path) -> Callable[[], object]:
    """A call that writes what `file` holds."""
    if file.suffix == ".gz":
        return partial(write_map, target, np.asarray(nibabel.load(file).dataobj), image)
    stored = Image.open(file)
    if file.suffix == ".jpg":
        return partial(stored.copy().save, target.with_suffix(".jpg"))
    pixels = np.asarray(stored)
    palette = np.reshape(stored.getpalette(), (-1, 3)) if stored.mode == "P" else None
    return lambda: target.write_bytes(encode_png(pixels, palette=palette))


@cache
def start_up() -> float:
    return command_cost([sys.executable, "-c", "import numba, os; os._exit(0)"], 5).seconds


def files_time(bench: Bench, source: Path, result: Path) -> float:
    """Reading `source`, and writing what its result holds."""
    seconds, image = best_time(lambda: load_image(source), 2), load_image(source)
    files = [file for file in result.iterdir() if file.suffix != ".json"]
    soft = [file for file in files if file.name.startswith("soft")]
    for file in [*soft[:5], *(set(files) - set(soft))]:  # Five soft maps stand for them all.
        once = best_time(rewriting(file, image, bench.scratch / "rewritten"), 2)
        seconds += once * (len(soft) / len(soft[:5]) if file in soft else 1)
    return seconds


def folder_time(bench: Bench, folder: Path, result: Path) -> float:
    copies = list(folder.iterdir())
    return len(copies) * files_time(bench, copies[0], result)


def stores_time(bench: Bench, store: Path, result: Path) -> float:
    seconds = best_time(lambda: zarr.open_array(store)[:], 2)
    for path in result.glob("*.zarr"):
        written = zarr.open_array(path)
        copy = zarr.create_array(
            bench.scratch / "rewritten.zarr",
            shape=written.shape,
            dtype=written.dtype,
            chunks=written.chunks,
            compressors=written.compressors,
            overwrite=True,
        )
        seconds += best_time(partial(copy.__setitem__, ..., written[:]), 1)
    return seconds


def folder_of(bench: Bench, count: int) -> Path:
    folder = bench.scratch / f"folder-{count}"
    folder.mkdir()
    for number in range(count):
        shutil.copy(picture(bench, "photo", (480, 640)), folder / f"{number}.png")
    return folder


def store_of(bench: Bench, slices: int) -> Path:
    gray = np.asarray(Image.open(picture(bench, "photo", (512, 512))).convert("L"), np.uint16)
    voxels = gray * 12 + np.random.default_rng(0).integers(0, 64, (slices, 1, 1), np.uint16)
    path = bench.scratch / f"store-{slices}.zarr"
    zarr.create_array(path, data=voxels, chunks=(64, 128, 128))
    return path


def command_row(
    bench: Bench,
    case: str,
    sources: list[Path],
    options: list[object],
    transfer: Callable[[Bench, Path, Path], float] = files_time,
) -> Row:
    costs, ratios = [], []
    for source in sources:
        costs.append(bench.fcmseg(source, *options, repeats=2))
        result = next((bench.scratch / "out").glob("*/summary.json")).parent
        ratios.append(costs[-1].seconds / (start_up() + transfer(bench, source, result)))
    time, memory = costs[2].seconds / costs[1].seconds, costs[2].megabytes / costs[1].megabytes
    return Row(
        f"{case} `{' '.join(map(str, options))}`" if options else case,
        " / ".join(duration(cost.seconds) for cost in costs) + f", {costs[2].megabytes:.0f} MB",
        " / ".join(f"{ratio:.1f}" for ratio in ratios) + "× its floor",
        f"time ×{time:.1f}, memory ×{memory:.1f}",
        f"≤ {MOST_OVER_FLOOR}×; ≤ ×{MOST_GROWTH}",
        max(ratios) <= MOST_OVER_FLOOR and max(time, memory) <= MOST_GROWTH,
    )


def array_rows(bench: Bench) -> Iterator[Row]:
    for shape in SIZES[0], (240, 320), (768, 1024):
        rgb = np.asarray(Image.open(picture(bench, "photo", shape)))
        X = rgb.reshape(-1, 3).T.astype(float)
        theirs = best_time(partial(skfuzzy.cmeans, X, 5, 2.0, 0.005, 1000, seed=0), 1)
        ours = best_time(lambda rgb=rgb: fcmseg.segment(rgb).labels)
        yield speed_row("`segment`, {} × {}".format(*shape), ours, "scikit-fuzzy", theirs, 1)


def table_rows() -> Iterator[Row]:
    for n, d, c in [(150, 4, 3), (20_000, 10, 8), (200_000, 10, 8), (5_000, 384, 2)]:
        X, _ = make_blobs(n, d, centers=c, random_state=n)
        theirs = best_time(partial(skfuzzy.cmeans, X.T, c, 2.0, 0.005, 1000, seed=0), 2)
        for name, fit in [
            ("`cluster`", partial(fcmseg.cluster, X, c=c)),
            ("`FuzzyCMeans.fit`", partial(FuzzyCMeans(c).fit, X)),
        ]:
            yield speed_row(f"{name} ({n:,}, {d}, {c})", best_time(fit), "scikit-fuzzy", theirs, 1)


def measure(bench: Bench) -> Iterator[Row]:
    for kind, options in PICTURE_CASES:
        sources = [picture(bench, kind, shape) for shape in SIZES]
        yield command_row(bench, kind.capitalize(), sources, options)
    scans = [brain(bench, millimeters) for millimeters in (2, 1, 0.5)]
    for options in ([], ["--save", "all"], ["--preset", "plain"]):
        yield command_row(bench, "Brain at 2, 1 and 0.5 mm", scans, options)
    folders = [folder_of(bench, count) for count in (2, 20, 200)]
    yield command_row(bench, "Batch of 2, 20 and 200 pictures of 0.3 MP", folders, [], folder_time)
    stores = [store_of(bench, slices) for slices in (2, 64, 640)]
    yield command_row(bench, "Zarr on Dask, 1, 34 and 336 MB", stores, [], stores_time)
    yield from array_rows(bench)
    yield from table_rows()

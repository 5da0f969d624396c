"""`fcmseg compile`."""

import contextlib
from pathlib import Path

import click

# numba compiles a kernel for the types that it is called with, so each kind of job is run once.
_JOBS = {
    "photos": (
        "segment photo.png large.png transparent.png --save all,outlines",
        "segment photo.jpg --c 2-6 --smooth --bias --min-size 20",
        "segment photo.png --features color,texture,xy",
        *(f"segment photo.png --method {method}" for method in ("pcm", "gk", "gmm")),
        "segment photo.png --c 40 --m 1",
    ),
    "arrays": ("segment field.tif stack.tif", "segment bands.npy --channel-axis 0"),
    "regions and strokes": (
        "segment photo.png large.png --preset regions",
        "segment photo.png field.tif --strokes strokes.png",
    ),
    "objects": (
        "segment photo.png field.tif --preset nuclei --expand 3 --save default,outlines",
        "segment stack.tif --preset nuclei",
        "segment field.tif stack.tif --c 2 --objects 2",
    ),
    "brains": (
        "segment head.nii float.nii --save all",
        "segment head.nii --channel float.nii",
        "segment head.nii --method fcm",
    ),
    "palettes": (
        "quantize photo.jpg large.png transparent.png animation.gif",
        "quantize photo.jpg transparent.png animation.gif --dither --compact",
        "palette photo.png",
    ),
    "tables": (
        "cluster table.csv",
        "cluster wide.csv --c 16",
        "cluster wide.npy --c 16",
        "cluster wide.npy --c 16 --m 1",
    ),
}


@click.command("compile", short_help="Compile the kernels ahead of their first use.")
@click.pass_context
def compile_kernels(context: click.Context) -> None:
    """Compile the kernels of all usual jobs for this kind of processor.

    Run it once after installing, as the user who installed: in a container image, or in a shared
    environment. Later runs then start warm, even if the installation is read-only.
    """
    import compileall
    import tempfile

    from fcmseg.samples import write_samples

    compileall.compile_dir(Path(__file__).parents[1], quiet=2)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_samples(Path())
        for subject, jobs in _JOBS.items():
            click.echo(f"compiling for {subject}", err=True)
            for number, job in enumerate(jobs):
                words = [*job.split(), "--quiet", "-o", f"{subject}-{number}"]
                context.find_root().command(words, standalone_mode=False)

"""The command's options that shape a segmentation: one for each field of `Options`."""

from typing import Any

import click

from fcmseg.base.errors import OptionError
from fcmseg.base.options import CONTRASTS, METHODS, PRESETS, SPACES, Options
from fcmseg.cli.common import Command, on_or_number, seed_option


def _one_of(choices: tuple[str, ...]) -> click.Choice:
    return click.Choice(choices, case_sensitive=False)


_OPTIONS = [
    click.option(
        "--c", "-c", metavar="N|auto|LO-HI", help="Classes. [default: 5 for photos, else 3]"
    ),
    click.option("--m", type=float, metavar="M", help="Fuzziness; 1 is k-means. [default: 2]"),
    click.option("--method", type=_one_of(METHODS), help="[default: fcm]"),
    click.option("--preset", type=_one_of(PRESETS), help="[default: by the kind of input]"),
    click.option("--space", type=_one_of(SPACES), help="Color space. [default: lab for photos]"),
    click.option(
        "--features",
        metavar="A,B:W,...",
        help="Among color, texture and xy, with weights such as xy:0.3. [default: color]",
    ),
    click.option("--bands", metavar="1,2,5-7", help="Use only these channels, counted from 1."),
    click.option(
        "--standardize", is_flag=True, default=None, help="Give every channel the same spread."
    ),
    click.option(
        "--min-size", type=int, metavar="N", help="Absorb regions of fewer pixels or voxels."
    ),
    click.option(
        "--smooth", type=on_or_number, metavar="[S]", help="Suppress noise; S=1 is usual."
    ),
    click.option(
        "--bias", type=on_or_number, metavar="[MM]", help="Even out shading of this scale."
    ),
    click.option("--no-smooth", is_flag=True, help="Under the brain preset, leave the noise."),
    click.option("--no-bias", is_flag=True, help="Under the brain preset, leave the bias field."),
    click.option("--contrast", type=_one_of(CONTRASTS), help="A brain scan's. [default: detected]"),
    click.option(
        "--margin",
        type=float,
        default=0.2,
        help="Soft values this close are between classes. [default: 0.2]",
    ),
    click.option(
        "--channel-axis", type=int, metavar="N", help="The input's axis that holds channels."
    ),
    seed_option,
]


def shaping_options(command: Command) -> Command:
    """Add the options to a command of the class `WithSwitches`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def options_from(given: dict[str, Any]) -> Options:
    """Check what click passes for these options."""
    for switch in ("smooth", "bias"):
        if given.pop(f"no_{switch}"):
            if given[switch] is not None:
                raise OptionError(f"--{switch} and --no-{switch} contradict each other")
            given[switch] = False
    return Options(**given)

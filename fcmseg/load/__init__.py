"""File or array to `Image`. Each format's library is imported when that format is met."""

from fcmseg.load.grid import load_aligned, load_mask
from fcmseg.load.names import files_of, is_readable_name, stem
from fcmseg.load.source import load_image

__all__ = ["files_of", "is_readable_name", "load_aligned", "load_image", "load_mask", "stem"]

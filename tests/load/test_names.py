import pytest

from fcmseg.load import files_of, is_readable_name, stem


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("scans/t1.nii.gz", "t1"),
        ("T1.v2.NII.GZ", "T1.v2"),
        ("cells.ome.tif", "cells"),
        ("PHOTO.JPG", "PHOTO"),
        ("été à 10.30.png", "été à 10.30"),
        ("pair.img.gz", "pair"),
        ("download", "download"),
        ("...png", "image"),
    ],
)
def test_stem(name, expected):
    assert stem(name) == expected


def test_a_folder_walk_counts_a_pair_once_and_skips_the_rest(tmp_path):
    for name in ["A.HDR", "A.IMG", "radiance.hdr", "disk.img", "b.JPG", "._b.JPG", "notes.txt"]:
        (tmp_path / name).touch()
    found = sorted(path.name for path in tmp_path.iterdir() if is_readable_name(path))
    assert found == ["A.HDR", "b.JPG"]


def test_either_half_names_the_pair(tmp_path):
    pair = [tmp_path / "A.HDR", tmp_path / "A.IMG"]
    assert files_of(pair[0]) == files_of(pair[1]) == pair
    assert files_of(tmp_path / "a.nii") == [tmp_path / "a.nii"]

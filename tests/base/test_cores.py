import pytest

from fcmseg.base import cores


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "250000 100000"}, 3),
        ("0::/\n", {"cpu.max": "max 100000"}, 64),
        ("0::/job/step\n", {"job/cpu.max": "50000 100000", "job/step/cpu.max": "max 100000"}, 1),
        (
            "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a\n",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            2,
        ),
        ("4:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_threads_keep_to_a_containers_quota(here, monkeypatch, groups, files, expected):
    for name, content in {"own": groups, **files}.items():
        (here / name).parent.mkdir(parents=True, exist_ok=True)
        (here / name).write_text(content + "\n" * (name != "own"))
    monkeypatch.setattr(cores, "_CGROUPS", here)
    monkeypatch.setattr(cores, "_OWN_GROUPS", here / "own")
    monkeypatch.setattr(cores, "_quota", cores._quota.__wrapped__)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert cores.usable_cores() == expected

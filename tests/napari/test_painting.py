import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs Xvfb")
def test_the_classes_follow_the_brush_in_a_real_viewer(here):
    script = Path(__file__).with_name("paint_in_viewer.py")
    own = {"QT_QPA_PLATFORM": "xcb", "NAPARI_CONFIG": str(here / "settings.yaml")}
    command = ["xvfb-run", "-a", "-s", "-screen 0 1280x720x24", sys.executable, script]
    ran = subprocess.run(command, capture_output=True, text=True, env=os.environ | own)
    assert (ran.returncode, ran.stdout.split()[-1:]) == (0, ["painted"]), ran.stderr

import logging
import subprocess
import sys
import threading
import warnings

import numpy as np
import PIL.Image

from fcmseg.load.faults import reading


def speak(text):
    warnings.warn(text, stacklevel=1)
    logging.getLogger("tifffile").warning(text)


def test_only_the_reading_thread_is_silenced_and_only_meanwhile(caplog, recwarn):
    with reading("file"):
        speak("library")
        host = threading.Thread(target=speak, args=["host"])
        host.start()
        host.join()
    speak("later")
    assert [str(warning.message) for warning in recwarn] == caplog.messages == ["host", "later"]


def test_a_png_needs_no_heavy_import(tmp_path):
    PIL.Image.fromarray(np.zeros((4, 4, 3), np.uint8)).save(path := tmp_path / "a.png")
    script = (
        "import sys; from fcmseg.load import load_image; load_image(sys.argv[1]); "
        "print({'numba', 'nibabel', 'tifffile', 'imageio', 'PIL', 'scipy'} & set(sys.modules))"
    )
    run = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("set()\n", "")

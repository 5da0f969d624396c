"""The pictures that the report embeds, each on a line of its own."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from fcmseg.base.fingerprints import fingerprint
from fcmseg.base.parallel import blocks, map_blocks
from fcmseg.batch.naming import REPORT_NAME
from fcmseg.batch.report.checksum import read_checksums
from fcmseg.batch.report.entries import Entry

_LEAST_BYTES, _MOST_RESULTS = 43_000, 1000  # Which leaves their figures 7 of 50 MB.
_STEPS = 1, 2, 4, 8, 16
_AT_ONCE = 32
_ELEMENT = re.compile(rb'<script type="application/json" id="(picture-\w+)">')


class Pictures:
    """Those of a study. The more results it has, the fewer bytes each gets."""

    def __init__(self, entries: Sequence[Entry], out: Path) -> None:
        self._out, self._entries = out, [entry for entry in entries if entry.picture]
        # In steps, so that a study can grow without every picture being shrunk again.
        fitting = (step for step in _STEPS if step * len(self._entries) <= _MOST_RESULTS)
        self._allowance = _LEAST_BYTES * max(fitting, default=1)

    def id_of(self, entry: Entry) -> str | None:
        if not entry.picture:
            return None
        return "picture-" + fingerprint([ascii((entry.picture[1], self._allowance)).encode()])

    def elements(self) -> Iterator[bytes]:
        """Only a few are held at a time. Those in the last report are taken from there."""
        files = {self.id_of(entry): entry.picture[0] for entry in self._entries if entry.picture}
        ids, report = list(files), self._out / REPORT_NAME
        with ExitStack() as stack:
            places: dict[str | None, int] = {}
            if read_checksums(report).get(REPORT_NAME):
                earlier = stack.enter_context(report.open("rb"))
                for line in earlier:
                    if match := _ELEMENT.match(line):
                        places[match[1].decode()] = earlier.tell() - len(line)
            for block in blocks(len(ids), _AT_ONCE):
                new = [id for id in ids[block] if id not in places]
                made = iter(map_blocks(self._content, [self._out / files[id] for id in new]))
                for id in ids[block]:
                    if id in places:
                        earlier.seek(places[id])
                        yield earlier.readline()
                    elif content := next(made):
                        yield f"{json_element(str(id), content)}\n".encode()

    def _content(self, file: Path) -> str:
        """Empty for a file that is damaged: the viewer says that there is no picture."""
        import zlib

        from fcmseg.render.preview_file import as_preview, decode_preview, encode_preview, fitted

        try:
            is_preview = file.suffix == ".json"
            stacks = decode_preview(file.read_text("ascii")) if is_preview else as_preview(file)
            return encode_preview(fitted(stacks, self._allowance))
        except (OSError, ValueError, TypeError, LookupError, ArithmeticError, zlib.error):
            return ""


def json_element(id: str, content: str) -> str:
    """Without a "<", nothing in the content can end the element."""
    content = content.replace("<", "\\u003c")
    return f'<script type="application/json" id="{id}">{content}</script>'

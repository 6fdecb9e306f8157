"""The lines of `examples/`. Scripts read them too, with only this folder on their path."""

from pathlib import Path
from typing import NamedTuple


class Example(NamedTuple):
    topic: str
    line: str
    marks: list[str]


def _examples():
    for path in sorted(Path(__file__).parent.glob("examples/*.txt")):
        for text in path.read_text().splitlines():
            line, _, marks = text.partition("#")
            if line.strip():
                yield Example(path.stem, line.strip(), marks.split())


EXAMPLES = list(_examples())

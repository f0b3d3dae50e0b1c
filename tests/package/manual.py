"""The code blocks of a page of docs/."""

import re
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).resolve().parents[2]


class Block(NamedTuple):
    heading: str
    language: str
    text: str

    @property
    def file(self):
        """A whole source begins with a comment that names its file."""
        return re.match(r"(?:/\*|//|#) (\S+)", self.text).group(1)


def page(name):
    return (SOURCE / "docs" / name).read_text(encoding="utf-8")


def blocks(name):
    heading = ""
    for found in re.finditer(r"^#+ ([^\n]+)|^```(\w*)\n(.*?)^```", page(name), re.M | re.S):
        if found[1]:
            heading = "-".join(re.findall(r"\w+", found[1].lower()))
        else:
            yield Block(heading, found[2], found[3])

"""Fails for a link that leads nowhere, a page that the README does not list, or a block in no known language.

Usage: check_pages.py README PAGE...
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from pages import SUFFIXES, blocks, prose

# A block of C++ under another name, or none, would escape the compiler.
LANGUAGES = [*SUFFIXES, "cmake", "console", "json", "python", "sh", "text"]


def anchors(page: Path) -> set[str]:
    """Those that GitHub gives to the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page: Path) -> Iterator[tuple[Path, str]]:
    """The file and the anchor of each link within the repository."""
    without_code = re.sub(r"`[^`]*`", "", prose(page))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", without_code):
        yield (page.parent / file).resolve() if file else page, anchor


def faults(readme: Path, pages: list[Path]) -> Iterator[str]:
    listed = {readme, *(target for target, _ in links(readme))}
    for page in [readme, *pages]:
        if page not in listed:
            yield f"{page}: the README has no link to it"
        for target, anchor in links(page):
            if not target.exists():
                yield f"{page}: there is no {target}"
            elif anchor and anchor not in anchors(target):
                yield f"{page}: there is no heading #{anchor} in {target}"
        for block in blocks(page):
            if block.language not in LANGUAGES:
                yield f"{page}:{block.line}: a block's language must be one of {', '.join(LANGUAGES)}"


if __name__ == "__main__":
    readme, *pages = (Path(argument).resolve() for argument in sys.argv[1:])
    sys.exit("\n".join(faults(readme, pages)) or None)

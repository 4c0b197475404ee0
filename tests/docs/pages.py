"""Reads the Markdown pages of the manual."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

SUFFIXES = {"cpp": ".cc", "c": ".c"}
FENCED = re.compile(
    r"^(?: *<!-- scope: (?P<scope>\S+) -->\n)?"
    r" *(?P<fence>```+|~~~+) *(?P<language>\S*).*\n(?P<text>(?:.*\n)*?) *(?P=fence) *$",
    re.MULTILINE,
)


@dataclass
class Block:
    """A fenced block, whose text starts on that line of its page."""

    page: Path
    line: int
    language: str
    text: str
    scope: str | None


def blocks(page: Path) -> list[Block]:
    text = page.read_text(encoding="utf-8")
    found = []
    for match in FENCED.finditer(text):
        line = text.count("\n", 0, match.start("text")) + 1
        found.append(Block(page, line, match["language"], textwrap.dedent(match["text"]), match["scope"]))
    return found


def prose(page: Path) -> str:
    """The page with its blocks blanked, so that lines keep their numbers."""
    return FENCED.sub(lambda match: "\n" * match[0].count("\n"), page.read_text(encoding="utf-8"))


def is_program(block: Block) -> bool:
    return block.language in SUFFIXES and re.search(r"\bint main\(", block.text) is not None


def programs(page: Path) -> dict[str, Block]:
    """The whole programs by name: that of a first line such as `// train.cc`, or else the page's and a number."""
    named = {}
    for number, block in enumerate(filter(is_program, blocks(page)), 1):
        title = re.match(r"/[/*] (\w+)\.cc?\b", block.text)
        named[title[1] if title else f"{page.stem}_{number}"] = block
    return named

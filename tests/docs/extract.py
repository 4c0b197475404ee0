"""Writes the C and C++ of the pages as source files, and prints their paths as a CMake list.

Usage: extract.py FOLDER PAGE...

A whole program becomes a file of its own. The other blocks of a language share one: each is the body of a function,
unless `<!-- scope: NAMESPACE -->` stands on the line before it, where `::` is the global namespace.
"""

import re
import sys
from pathlib import Path

from pages import SUFFIXES, Block, blocks, is_program, programs

INCLUDE = re.compile(r"^#include .*", re.MULTILINE)
ASSUMED = {"cpp": '#include "tests/docs/assumed.h"', "c": "#include <topcell/c.h>"}


def in_its_scope(block: Block, number: int) -> str:
    code = f'\n#line {block.line} "{block.page}"\n{INCLUDE.sub("", block.text)}'
    if block.scope is None:
        code = f"void fragment_{number}(void) {{{code}}}"
    if block.scope == "::" or block.language == "c":
        return code
    namespace = block.scope or "page_" + re.sub(r"\W", "_", block.page.stem.lower())
    return f"namespace {namespace} {{ {code} }}"


def joined(fragments: list[Block]) -> str:
    includes = dict.fromkeys(line for block in fragments for line in INCLUDE.findall(block.text))
    bodies = [in_its_scope(block, number) for number, block in enumerate(fragments)]
    return "\n".join([*includes, ASSUMED[fragments[0].language], *bodies, ""])


def sources(pages: list[Path]) -> list[tuple[str, str]]:
    files = [(name + SUFFIXES[block.language], block.text) for page in pages for name, block in programs(page).items()]
    fragments = [block for page in pages for block in blocks(page) if not is_program(block)]
    for language, suffix in SUFFIXES.items():
        if its_own := [block for block in fragments if block.language == language]:
            files.append(("fragments" + suffix, joined(its_own)))
    return files


def main() -> None:
    folder, *pages = map(Path, sys.argv[1:])
    paths = []
    for name, text in sources(pages):
        path = folder / name
        # A file that is left alone is not compiled again.
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            path.write_text(text, encoding="utf-8")
        paths.append(str(path))
    print(";".join(paths), end="")


if __name__ == "__main__":
    main()

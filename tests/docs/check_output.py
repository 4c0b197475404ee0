"""Runs a page's `console` blocks in an empty folder, and fails unless each command prints what the page shows.

Usage: check_output.py PAGE FOLDER_OF_PROGRAMS TOPCELL_COMMAND [EMULATOR...]

The page's programs are there as `./NAME`, and the command as `build/topcell`. A program that no block runs must succeed
with no arguments.
"""

import math
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from pages import blocks, programs

TIME = re.compile(r"[\d.]+ (µs|ms|s)\b")
REAL = re.compile(r"(-?\d+\.\d+)")


def agree(shown: str, printed: str) -> bool:
    """Times may be any, and reals may differ in their fourth digit, as they can between instruction sets."""
    ours, theirs = (REAL.split(TIME.sub("TIME", text)) for text in (shown, printed))
    return ours[::2] == theirs[::2] and all(
        math.isclose(float(a), float(b), rel_tol=1e-3) for a, b in zip(ours[1::2], theirs[1::2], strict=True)
    )


def commands(page: Path) -> list[tuple[str, str | None]]:
    """Each command, with the output that the page shows for it."""
    transcript = "".join(block.text for block in blocks(page) if block.language == "console")
    parts = re.split(r"^\$ (.*)\n", transcript, flags=re.MULTILINE)
    unused = [name for name in programs(page) if not re.search(rf"\./{name}\b", transcript)]
    return [*zip(parts[1::2], parts[2::2], strict=True), *((f"./{name}", None) for name in unused)]


def write_launcher(path: Path, command: list[str]) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n', encoding="utf-8")
    path.chmod(0o755)


def main() -> None:
    page, built, topcell, *emulator = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        write_launcher(Path(folder, "build/topcell"), [*emulator, topcell])
        for name in programs(Path(page)):
            write_launcher(Path(folder, name), [*emulator, f"{built}/{name}"])
        for command, shown in commands(Path(page)):
            printed = subprocess.check_output(command, shell=True, cwd=folder, encoding="utf-8")
            if shown is not None and not agree(shown, printed):
                sys.exit(f"{page} shows:\n$ {command}\n{shown}\nbut it prints:\n{printed}")


if __name__ == "__main__":
    main()

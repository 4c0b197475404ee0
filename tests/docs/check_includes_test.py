"""Gives tools/check-includes a small project with each kind of fault."""

import subprocess
import sys
import tempfile
from pathlib import Path

CHECK = Path(__file__).parents[2] / "tools/check-includes"
FILES = {
    "docs/architecture.md": "```text\nlow/  first\nlow/high/  second\napart/ * third\ngone/  fourth\n```",
    "low/a.h": '#include "low/high/b.h"\n#include <low/high/b.h>\n#include <Eigen/Core>\n#include <vector>\n',
    "low/high/b.h": '#include "low/a.h"\n#include "../a.h"\n',
    "low/new/c.cc": "",
    "apart/d.cc": '#include <topcell/tensor.h>\n#include "apart/d.h"\n#include "low/a.h"\n',
}
EXPECTED = [
    "gone/ is in the diagram, but does not exist",
    "apart/d.cc includes low/a.h, but may use only the public API",
    "low/a.h includes low/high/b.h, whose folder comes later",
    "low/a.h includes low/high/b.h, whose folder comes later",
    "low/a.h includes Eigen/Core, which only kernels/ may",
    "low/high/b.h includes ../a.h, which is in no folder of the diagram",
    "low/new/c.cc lies in a folder that the diagram does not have",
]

with tempfile.TemporaryDirectory() as root:
    for name, text in FILES.items():
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_text(text)
    done = subprocess.run([sys.executable, CHECK, root], capture_output=True, text=True, check=False)
assert (done.returncode, done.stderr.splitlines()) == (1, EXPECTED), done.stderr

"""Writes the package's ops and type stubs beside its compiled core, from the signatures that the library gives.

usage: write_ops.py CORE
"""

import importlib.util
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from nanobind.stubgen import StubGen

Signature = dict[str, Any]
Parameter = dict[str, Any]

TYPES = {
    "tensor": "Tensor",
    "tensors": "Sequence[Tensor]",
    "bool": "bool",
    "integer": "int",
    "real": "float",
    "integers": "Sequence[int]",
    "text": "str",
    "dtype": "str",
}
# What each kind of result is in Python, and the function that makes that of a tuple of tensors.
RESULTS = {
    "tensor": ("Tensor", "None"),
    "tensors": ("tuple[Tensor, ...]", "tuple"),
    "varies": ("Any", "one_or_all"),
    "none": ("tuple[()]", "tuple"),
}
WITH_INDICES = {"cummax", "cummin", "max", "median", "min", "sort", "topk"}
# In PyTorch the first two are properties, and the method `unfold` is another op.
NO_METHODS = {"real", "imag", "unfold"}
# Python's name for each operator, and its op. Comparisons need no reflected form.
ARITHMETIC = {
    **{name: name for name in ("add", "sub", "mul", "pow", "matmul")},
    "truediv": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
    **{name: f"bitwise_{name}" for name in ("and", "or", "xor")},
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
UNARY = {"neg": "neg", "abs": "abs", "invert": "bitwise_not"}

MODULE_HEAD = """\
from __future__ import annotations
from topcell import _core
from topcell._op_support import one_or_all, op, with_indices
"""
STUB_HEAD = """\
from collections.abc import Sequence
from typing import Any, overload
from topcell import _core
from topcell._op_support import ValuesAndIndices
from topcell._random import Generator
from topcell._tensors import Tensor
"""
CORE_STUB_HEAD = """\
# mypy: allow-any-generics, allow-untyped-defs
from topcell._tensors import Tensor
"""


def result_of(op: Signature) -> tuple[str, str]:
    if op["name"] in WITH_INDICES:
        return "Any" if op["results"] == "varies" else "ValuesAndIndices", "with_indices"
    return RESULTS[op["results"]]


def spread_from(op: Signature) -> int:
    """The position from which `f(2, 3)` means `f([2, 3])`, as in `zeros`, `reshape` and `einsum`; or -1."""
    names = [parameter["name"] for parameter in op["parameters"] if parameter["name"] != "dtype"]
    return len(names) - 1 if len(names) <= 2 and names[-1] in ("shape", "dims", "operands") else -1


def is_method(op: Signature) -> bool:
    return op["parameters"][0]["name"] == "input" and op["name"] not in NO_METHODS


def declared(parameter: Parameter, needs_default: bool) -> str:
    types = list(dict.fromkeys(TYPES[name] for name in parameter["types"]))
    if "default" not in parameter:
        return f"{parameter['name']}: {' | '.join(types)}" + " = ..." * needs_default
    default = parameter["default"]
    types += ["None"] * (default is None)
    return f"{parameter['name']}: {' | '.join(types)} = {tuple(default) if isinstance(default, list) else default!r}"


def parameter_list(op: Signature, *, as_method: bool = False, spread: bool = False) -> str:
    entries: list[str] = []
    for parameter in op["parameters"]:
        entries.append(declared(parameter, needs_default=any("=" in entry for entry in entries)))
    if spread:
        name = op["parameters"][spread_from(op)]["name"]
        entries[spread_from(op)] = f"*{name}: {'Tensor' if name == 'operands' else 'int'}"
    if as_method:
        entries[0] = "self"
    if op["draws"]:
        entries += ["*"] * (not spread) + ["generator: Generator | None = None"]
    return ", ".join(entries)


def definition(op: Signature, parameters: str) -> str:
    return f"def {op['name']}({parameters}) -> {result_of(op)[0]}:\n    {op['doc']!r}"


def stubs(op: Signature, *, as_method: bool = False) -> Iterator[str]:
    forms = [False, True] if spread_from(op) >= 0 else [False]
    for spread in forms:
        yield "@overload\n" * (len(forms) > 1) + definition(op, parameter_list(op, as_method=as_method, spread=spread))


def module_parts(ops: list[Signature]) -> Iterator[str]:
    yield MODULE_HEAD
    yield f"__all__ = {[op['name'] for op in ops]}"
    for op in ops:
        yield f"@op({spread_from(op)}, {result_of(op)[1]})\n{definition(op, parameter_list(op))}"
    yield "class Methods(_core.TensorBase):\n    __slots__ = ()"
    yield from (f"    {op['name']} = {op['name']}" for op in ops if is_method(op))
    yield from (f"    __{name}__ = {op}" for name, op in UNARY.items())
    yield from (f"    __{name}__ = _core.operator({name!r}, False)" for name in COMPARISONS)
    for name, target in ARITHMETIC.items():
        yield f"    __{name}__ = _core.operator({target!r}, False)"
        yield f"    __r{name}__ = _core.operator({target!r}, True)"


def stub_parts(ops: list[Signature]) -> Iterator[str]:
    yield STUB_HEAD
    yield f"__all__ = {[op['name'] for op in ops]}"
    yield from (stub for op in ops for stub in stubs(op))
    yield "class Methods(_core.TensorBase):"
    methods = [stub for op in ops if is_method(op) for stub in stubs(op, as_method=True)]
    methods += [f"def __{name}__(self) -> Tensor: ..." for name in UNARY]
    for name in ("getitem", *COMPARISONS, *ARITHMETIC, *(f"r{name}" for name in ARITHMETIC)):
        unlike_object = "  # type: ignore[override]" * (name in ("eq", "ne"))
        methods.append(f"def __{name}__(self, other: Any, /) -> Tensor: ...{unlike_object}")
    yield from ("    " + method.replace("\n", "\n    ") for method in methods)


def core_stub(core: ModuleType) -> str:
    generator = StubGen(core, include_docstrings=False)
    generator.put(core)
    return CORE_STUB_HEAD + str(generator.get())


def main(core_path: Path) -> None:
    specification = importlib.util.spec_from_file_location("topcell._core", core_path)
    assert specification is not None
    core = importlib.util.module_from_spec(specification)
    assert specification.loader is not None
    specification.loader.exec_module(core)
    ops = [json.loads(text) for text in core.op_signatures()]
    files = {"_ops.py": module_parts(ops), "_ops.pyi": stub_parts(ops), "_core.pyi": iter([core_stub(core)])}
    for name, parts in files.items():
        text = "\n".join(["# Written by python/write_ops.py.", *parts, ""])
        core_path.with_name(name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Mistakes give Python's usual exceptions, and nothing ends the process."""

import contextlib
import json
import random
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
import topcell as tc
from topcell import _core

MISTAKES = [
    ("x @ x", ValueError, "inner sizes must match"),
    ("x & x", TypeError, "float32"),
    ("x[2]", IndexError, "2"),
    ("x.sum(5)", IndexError, "5"),
    ("x.max(keepdim=True)", ValueError, "keepdim needs a dim"),
    ("x.median(keepdim=True)", ValueError, "keepdim needs a dim"),
    ("x[1.5]", IndexError, "1.5"),
    ("x[2**70]", IndexError, "fit"),
    ("x + 'text'", TypeError, "unsupported operand"),
    ("x + 2**70", OverflowError, "int"),
    ("tc.matmul(x)", TypeError, "other"),
    ("tc.tanh(x, wrong=1)", TypeError, "wrong"),
    ("tc.tanh(object())", TypeError, "object"),
    ("tc.cat([x, None])", TypeError, "list"),
    ("tc.add(*[x] * 100)", TypeError, "too many"),
    ("tc.zeros(2**40)", MemoryError, ""),
    ("tc.tensor(['text'])", TypeError, "cannot hold"),
    ("tc.from_dlpack([1])", TypeError, "expected an array"),
    ("tc.from_dlpack(np.ones(2, '>f4'))", ValueError, "byte order"),
    ("tc.from_dlpack(np.ones([1] * 9))", ValueError, "8"),
    ("x.to(tc.bfloat16).numpy()", TypeError, "bfloat16"),
    ("bool(x)", ValueError, "not one number"),
    ("tc.Tensor()", TypeError, "cannot create"),
    ("tc.Tape().watch(x)", RuntimeError, "with topcell.Tape"),
    ("tc.Pause().__exit__()", TypeError, "pause"),
    ("tc.optim.Adam([tc.parameter(x)], betas=1)", TypeError, "betas"),
    ("tc.optim.SGD([tc.parameter(x)]).step([x])", TypeError, "Tape.gradient"),
    ("tc.read_tensors('no such file')", FileNotFoundError, "no such file"),
    ("tc.read_tensors(__file__)", OSError, "test_bad_input"),
    ("tc.onnx.load(__file__)", OSError, "test_bad_input"),
]


@pytest.fixture(autouse=True)
def small_pool() -> Iterator[None]:
    tc.set_pool_limit(tc.pool_bytes() + 2**26)
    yield
    tc.set_pool_limit(2**63 - 1)


@pytest.mark.parametrize(("line", "kind", "words"), MISTAKES, ids=[mistake[0] for mistake in MISTAKES])
def test_a_mistake_names_its_cause(line: str, kind: type[Exception], words: str) -> None:
    with pytest.raises(kind, match=words or None):
        eval(line, {"tc": tc, "np": np, "x": tc.ones(2, 3), "__file__": __file__})


def test_any_op_takes_any_arguments_without_a_crash() -> None:
    tensors = [tc.ones(2, 2), tc.ones(1, 2, 2, 2), tc.ones(0), tc.tensor([1, -7]), tc.tensor(True), tc.tensor([1j, 2])]
    others = [None, 0, 1, -1, -(2**63), 0.5, float("nan"), True, "mean", "int8", [], [1, 0], [-5], tensors, object()]
    draw, results = random.Random(0), 0
    for signature in map(json.loads, _core.op_signatures()):
        for _ in range(40):
            count = draw.randint(1, len(signature["parameters"]))
            arguments = draw.choices([*tensors * 3, *others], k=count)
            with contextlib.suppress(ValueError, TypeError, IndexError, MemoryError):
                getattr(tc, signature["name"])(*arguments)
                results += 1
    assert results > 500


PROLOGUE = """
import contextlib, gc, itertools, os, threading, time
import numpy as np
import topcell as tc

x, w = tc.ones(3), tc.parameter(tc.ones(3))
refused = contextlib.suppress(ValueError, TypeError, RuntimeError)

def on_threads(*functions):
    threads = [threading.Thread(target=function) for function in functions]
    for thread in threads: thread.start()
    for thread in threads: thread.join()

def suspended(scope):
    def inside():
        with scope:
            yield w * x
    generator = inside()
    next(generator)
    return generator

def close(generator):
    with refused: generator.close()

callers = [
    lambda f: tc.jit(f)(x), lambda f: tc.vmap(f)(x), lambda f: tc.grad(lambda x: f(x).sum())(x),
    lambda f: tc.checkpoint(f, w), lambda f: tc.custom_gradient(w, f, lambda *given: given[2]),
    lambda f: tc.grad(lambda x: tc.hook(x, f).sum())(x),
]
scopes = [tc.Tape, lambda: tc.Tape(tc.Cell()), tc.Pause]
"""
EPILOGUE = """
gc.collect()
with tc.Tape(tc.Cell()) as tape:
    assert tape.gradient((3 * w).sum(), w)[0].tolist() == [3, 3, 3]
"""
PROGRAMS = {
    "scopes that end in any order": """
        for order in itertools.permutations(range(4)):
            generators = [suspended(scope()) for scope in (*scopes, tc.Pause)]
            for position in order:
                close(generators[position])
                w * x
    """,
    "scopes that end on another thread, or outlive their own": """
        for scope in scopes:
            kept = []
            on_threads(lambda: kept.append(suspended(scope())))
            close(kept[0])
        for scope in scopes[:2]:
            generator = suspended(scope())
            on_threads(lambda: close(generator))
            w * x
    """,
    "scopes that begin inside a function and end outside": """
        for call, scope in itertools.product(callers, scopes):
            kept = []
            with refused: call(lambda x: (kept.append(suspended(scope())), x * 2)[1])
            w * x
            for generator in kept: close(generator)
    """,
    "scopes that begin outside a function and end inside": """
        for call, scope in itertools.product(callers, scopes[:2]):
            kept = [suspended(scope())]
            with refused: call(lambda x: (kept and close(kept.pop()), gc.collect(0), x * 2)[2])
            w * x
    """,
    "tensors that escape from a function": """
        for call in callers:
            kept = []
            with refused: call(lambda x: (kept.append(x * 2), x * 2)[1])
            for use in [repr, np.asarray, tc.parameter, tc.sin, tc.Tensor.tolist, tc.Tensor.stride, tc.jit(tc.sin),
                        tc.Tensor.mark_written, x.copy_from, lambda leaked: leaked.copy_from(1), tc.vmap(tc.sin)]:
                with refused, contextlib.suppress(IndexError): use(kept[0])
    """,
    "a tape, a cell and a jitted function that are used inside their own calls": """
        cell = tc.Cell()
        for meddle in [lambda: tape.gradient(w, w), lambda: tape.__exit__(), cell.clear, lambda: w.copy_from(1)] * 3:
            with refused, tc.Tape(cell) as tape:
                tape.gradient(tc.hook(w * w, lambda gradient: meddle() and None).sum(), w)
        for meddle in [lambda: f.stats(), lambda: f.clear(), lambda: tc.set_thread_count(1)]:
            f = tc.jit(lambda x: (meddle(), x * 2)[1])
            with refused: f(x)
    """,
    "more threads than the machine can have": """
        tc.set_thread_count(2**31 - 1)
        assert (tc.ones(300, 300) @ tc.ones(300, 300)).mean() == 300
    """,
    "endless recursion": """
        for call in callers:
            def again(x): return call(again)
            with contextlib.suppress(RecursionError, ValueError): again(x)
    """,
    "a long chain of owners": """
        for _ in range(20000): x = tc.from_dlpack(x.numpy())
        for _ in range(20000): x = tc.from_dlpack(x.numpy().__dlpack__())
        del x
    """,
    "threads that share everything": """
        cell, sgd, f = tc.Cell(), tc.optim.SGD([w], lr=0.01, momentum=0.5), tc.jit(lambda x: (x[:, None] * w).sum())
        def train():
            for size in range(1, 150):
                with refused, tc.Tape(cell) as tape: sgd.step(tape.gradient(f(tc.ones(size)), w))
        def meddle():
            for turn in range(150): cell.clear(), f.clear(), tc.set_thread_count(1 + turn % 2), tc.release_pool()
        on_threads(train, train, train, meddle)
    """,
    "a trace that writes, while a caller and a writer wait for it": """
        count, tracing = tc.buffer(0), threading.Event()
        @tc.jit
        def f(x):
            tracing.set(), time.sleep(0.2), count.copy_from(count + 1)
            return x * 2
        def write(): tracing.wait(), time.sleep(0.1), w.copy_from(2)
        on_threads(lambda: f(x), lambda: f(x), write)
    """,
    "a fork and an exit while other threads work": """
        def work(big=tc.ones(100, 100)):
            while True: big @ big, tc.grad(tc.sum)(big), tc.from_dlpack(np.ones(2)).copy_from(1)
        for _ in range(3): threading.Thread(target=work, daemon=True).start()
        for _ in range(5):
            child = os.fork()
            if child == 0: x.copy_from(2), os._exit(int(x.sum()) - 6)
            assert os.waitpid(child, 0)[1] == 0
    """,
    "a fork and an exit while one thread traces and another waits for it": """
        def start_two_calls():
            slow = tc.jit(lambda x: (time.sleep(0.3), x + 1)[1])
            for _ in range(2): threading.Thread(target=slow, args=(x,), daemon=True).start(), time.sleep(0.05)
            return slow
        slow = start_two_calls()
        child = os.fork()
        if child == 0: slow(x), os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        start_two_calls()
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_process_survives(name: str, tmp_path: Path) -> None:
    program = tmp_path / "program.py"
    program.write_text(PROLOGUE + textwrap.dedent(PROGRAMS[name]) + EPILOGUE, encoding="utf-8")
    ended = subprocess.run([sys.executable, "-X", "faulthandler", program], capture_output=True, text=True, timeout=60)
    assert ended.returncode == 0, ended.stderr
    assert "Traceback" not in ended.stderr

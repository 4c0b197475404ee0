"""Tapes, cells, modules, optimizers and files."""

import re
import runpy
import zipfile
from pathlib import Path

import numpy as np
import pytest
import topcell as tc

ROOT = Path(__file__).parents[2]


def step(net: tc.nn.Module, optimizer: tc.optim.Optimizer, cell: tc.Cell, rows: int = 8) -> tc.Tape:
    x = tc.randn(rows, 3)
    with tc.Tape(cell, [x]) as tape:
        optimizer.step(tape.gradient(tc.mse_loss(net(x), x.sum(1, True)), net.parameters()))
    return tape


def elements(state: dict[str, tc.Tensor]) -> dict[str, object]:
    return {name: value.tolist() for name, value in state.items()}


def test_the_readmes_net_trains(capsys: pytest.CaptureFixture[str]) -> None:
    tc.manual_seed(0)
    runpy.run_path(str(ROOT / "examples/fit.py"))
    printed = capsys.readouterr().out
    assert "was float32[64, 4], is float32[40, 4]" in printed
    assert "16 steps, 1 recorded, 1 rebuilt, 14 reused, 0 interpreted" in printed
    before, after = map(float, re.findall(r"([\d.]+) (?:before|after)", printed))
    assert after < before / 2


def test_the_manuals_code_runs() -> None:
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


def test_gradients_go_by_position_or_by_tensor() -> None:
    weight, unused, x = tc.parameter([2.0]), tc.parameter([0.0]), tc.tensor([3.0])
    with tc.Tape() as tape:
        tape.watch(x)
        with tc.Pause():
            constant = weight * 5
        y = weight * x + constant
    gradients = tape.gradient(y, [weight, x, unused], seeds=tc.tensor([10.0]))
    assert [gradient.item() for gradient in gradients] == [30, 20, 0]
    assert gradients[x].item() == gradients[1].item()
    assert gradients.reached(weight) and not gradients.reached(unused)
    assert tc.optim.clip_grad_norm(gradients, 1) == pytest.approx(1300**0.5)
    assert gradients[weight].item() == pytest.approx(30 / 1300**0.5)
    with pytest.raises(KeyError):
        gradients[y]


def test_a_gradient_can_be_differentiated() -> None:
    x = tc.parameter(2.0)
    with tc.Tape() as tape:
        (slope,) = tape.gradient(x**3, x, differentiable=True)
        assert tape.gradient(slope, x)[0].item() == 12


def test_a_new_size_rebuilds_once_unless_it_was_declared() -> None:
    net, cell = tc.nn.Linear(3, 1), tc.Cell()
    sgd = tc.optim.SGD(net.parameters(), lr=0.1)
    assert [step(net, sgd, cell, rows).outcome() for rows in (8, 8, 5, 9)] == [
        "recorded",
        "reused",
        "rebuilt",
        "reused",
    ]
    cell.set_inputs([tc.Spec(tc.float32, ["batch", 3])])
    assert [step(net, sgd, cell, rows).outcome() for rows in (8, 5)] == ["recorded", "reused"]


def test_a_miss_names_the_users_line() -> None:
    cell, weight = tc.Cell(), tc.parameter([1.0])
    for activation in (tc.relu, tc.tanh):
        with tc.Tape(cell) as tape:
            tape.gradient(tc.nn.Sequential(activation)(weight).sum(), weight)
    miss = cell.misses()[-1]
    assert miss["file"] == __file__
    assert "Sequential(activation)" in Path(__file__).read_text(encoding="utf-8").splitlines()[miss["line"] - 1]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (tc.optim.SGD, 0.8),
        (tc.optim.Adam, 0.9),
        (tc.optim.AdamW, 0.899),
        (tc.optim.RMSprop, 0),
        (tc.optim.SparseAdam, 0.9),
    ],
)
def test_an_optimizers_first_step(rule: type[tc.optim.Optimizer], expected: float) -> None:
    array = np.ones((1, 1))
    weight = tc.parameter(array)
    optimizer = rule([weight], lr=5)
    optimizer.set_lr(0.1)
    optimizer.step(tc.Gradients([weight], [2 * weight]))
    assert array.item() == pytest.approx(expected, abs=1e-6)


def test_lbfgs_finds_a_minimum() -> None:
    x = tc.parameter(np.zeros(2))

    def objective() -> tuple[tc.Tensor, tc.Gradients]:
        with tc.Tape() as tape:
            loss = (x - np.array([1.0, -2.0])).square().sum()
            return loss, tape.gradient(loss, x)

    assert tc.optim.LBFGS([x]).step(objective)["loss"] < 1e-12
    assert x.tolist() == pytest.approx([1, -2])


def test_a_module_finds_what_its_attributes_hold() -> None:
    class Net(tc.nn.Module):
        def __init__(self) -> None:
            self.blocks = [tc.nn.Sequential(tc.relu, tc.nn.Linear(1, 1, bias=False))]
            self.heads = {"a": tc.parameter(1.0)}
            self.count = tc.buffer(0)
            self.constant = tc.ones(1)

    net = Net()
    net.eval()
    assert list(net.state()) == ["blocks.0.1.weight", "heads.a", "count"]
    assert len(net.parameters()) == 2
    assert not net.blocks[0].is_training()


def test_a_loader_gives_each_row_once() -> None:
    rows = tc.arange(10)
    batches = [batch.tolist() for batch, _ in tc.nn.Loader([rows, rows], batch_size=4, shuffle=True)]
    assert list(map(len, batches)) == [4, 4, 2]
    assert sorted(sum(batches, [])) == rows.tolist() != sum(batches, [])
    assert len(tc.nn.Loader([rows], batch_size=4, drop_last=True)) == 2


@pytest.mark.parametrize("name", ["net.safetensors", "net.pt", "größe ✓.npz"])
def test_a_state_comes_back_from_a_file(tmp_path: Path, name: str) -> None:
    saved, loaded = tc.nn.Linear(3, 2), tc.nn.Linear(3, 2)
    tc.write_tensors(tmp_path / name, {**saved.state(), "more": tc.ones(1)})
    assert tc.load_state(loaded.state(), tmp_path / name, strict=False).extra == ["more"]
    assert elements(loaded.state()) == elements(saved.state())
    assert tc.read_tensors(str(tmp_path / name))["bias"].tolist() == saved.state()["bias"].tolist()


def test_metadata_comes_back(tmp_path: Path) -> None:
    tc.write_tensors(tmp_path / "a.safetensors", {"a": tc.ones(1)}, metadata={"note": '"é"\n'})
    assert tc.read_metadata(tmp_path / "a.safetensors") == {"note": '"é"\n'}


def test_a_run_resumes_with_the_same_bits(tmp_path: Path) -> None:
    ends = []
    for resumes in (False, True):
        net, generator = tc.nn.Linear(3, 1), tc.Generator(resumes)
        adam = tc.optim.Adam(net.parameters(), lr=0.1)
        checkpoint = tc.Checkpoint(model=net, optimizer=adam, generator=generator)
        if resumes:
            checkpoint.load(tmp_path / "run")
        else:
            step(net, adam, tc.Cell())
            checkpoint.save(tmp_path / "run")
        step(net, adam, tc.Cell())
        ends.append(elements(checkpoint.state()))
    assert ends[0] == ends[1]


def test_an_optimizers_state_follows_layers_that_are_reordered(tmp_path: Path) -> None:
    class Pair(tc.nn.Module):
        a: tc.nn.Sequential
        b: tc.nn.Sequential

        def __init__(self, order: str) -> None:
            for name in order:
                setattr(self, name, tc.nn.Sequential(tc.nn.Linear(3, 1)))

        def forward(self, x: tc.Tensor) -> tc.Tensor:
            difference: tc.Tensor = self.a(x) - 2 * self.b(x)
            return difference

    saved, loaded = Pair("ab"), Pair("ba")
    first, second = tc.optim.Adam(saved.parameters()), tc.optim.Adam(loaded.parameters())
    step(saved, first, tc.Cell())
    tc.Checkpoint(model=saved, optimizer=first).save(tmp_path / "run")
    tc.Checkpoint(model=loaded, optimizer=second).load(tmp_path / "run")
    assert "[b.0.weight].exp_avg" in first.state()
    for net, adam in ((saved, first), (loaded, second)):
        tc.manual_seed(1)
        step(net, adam, tc.Cell())
    assert elements(loaded.state()) == elements(saved.state())


def test_names_that_would_become_one_are_refused(tmp_path: Path) -> None:
    tc.write_tensors(tmp_path / "plain.pt", {"aX": tc.ones(1), "aY": tc.ones(1)})
    with zipfile.ZipFile(tmp_path / "plain.pt") as plain, zipfile.ZipFile(tmp_path / "latin.pt", "w") as latin:
        for name in plain.namelist():
            latin.writestr(name, plain.read(name).replace(b"aX", b"a\xe9").replace(b"aY", b"a\xe8"))
    with pytest.raises(ValueError, match="two tensors"):
        tc.read_tensors(tmp_path / "latin.pt")
    tc.write_tensors(tmp_path / "plain.safetensors", {"a123456": tc.ones(1)})
    zero = (tmp_path / "plain.safetensors").read_bytes().replace(b"123456", b"\\u0000")
    (tmp_path / "zero.safetensors").write_bytes(zero)
    with pytest.raises(ValueError, match="zero byte"):
        tc.read_tensors(tmp_path / "zero.safetensors")


def test_a_model_goes_through_onnx_and_trains_further(tmp_path: Path) -> None:
    net, x = tc.nn.Sequential(tc.nn.Linear(3, 4), tc.tanh, tc.nn.Linear(4, 1)), tc.randn(64, 3)
    tc.onnx.save(tmp_path / "net.onnx", net, {"x": tc.Spec(tc.float32, ["batch", 3])}, outputs=["y"])
    model = tc.onnx.load(tmp_path / "net.onnx")
    assert (model.inputs, model.outputs) == ({"x": ("float32", ["batch", 3])}, ["y"])
    np.testing.assert_allclose(model(x).numpy(), net(x).numpy(), atol=1e-6)
    with pytest.raises(TypeError, match="keeps its outputs"):
        tc.onnx.save(tmp_path / "other.onnx", model, outputs=["z"])

    adam, cell = tc.optim.Adam(model.parameters(), lr=0.05), tc.Cell()
    for rows in range(20, 60):
        step(model, adam, cell, rows)
    tc.onnx.save(tmp_path / "tuned.onnx", model)
    tuned = tc.onnx.load(tmp_path / "tuned.onnx")
    assert cell.stats().rebuilt == 0
    assert tc.mse_loss(tuned(x), x.sum(1, True)) < tc.mse_loss(net(x), x.sum(1, True)) / 4


def test_a_rate_is_set_for_all_groups_unless_one_is_named() -> None:
    sgd = tc.optim.SGD([tc.parameter(tc.ones(1))], lr=1)
    sgd.add_group([tc.parameter(tc.ones(1))])
    sgd.set_lr(0.5)
    sgd.set_lr(0.25, 0)
    assert (sgd.lr(0), sgd.lr(1)) == (0.25, 0.5)

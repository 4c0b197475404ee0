"""Memory that is shared with other libraries, and copies."""

import copy
import gc
import pickle
import weakref
from collections.abc import Callable

import numpy as np
import pytest
import topcell as tc

COPIERS = [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]


@pytest.mark.parametrize("dtype", [dtype.value for dtype in tc.DType if dtype != tc.bfloat16])
def test_numpy_and_topcell_see_each_others_writes(dtype: str) -> None:
    array = np.zeros((3, 4), dtype)[::-1, ::2]
    shared = tc.from_dlpack(array)
    shared[0, 1] = 1
    shared.numpy()[0, 0] = 1
    np.asarray(shared)[1:, 0] = 1
    assert shared.dtype == dtype
    assert array.tolist() == shared.tolist() == [[1, 1], [1, 0], [1, 0]]


@pytest.mark.parametrize("dtype", list(tc.DType))
def test_pytorch_and_topcell_see_each_others_writes(dtype: tc.DType) -> None:
    torch = pytest.importorskip("torch")
    theirs = torch.zeros(3, 2, dtype=getattr(torch, dtype)).T
    ours = tc.from_dlpack(theirs)
    ours[0, 1] = 1
    torch.from_dlpack(ours)[1, 2] = 1
    assert theirs.tolist() == ours.tolist() == [[0, 1, 0], [0, 0, 1]]


def test_read_only_memory_stays_so() -> None:
    array = np.frombuffer(bytes(8), np.float32)
    shared = tc.from_dlpack(array)
    for each in (shared, shared[1:], tc.from_dlpack(shared.__dlpack__(max_version=(1, 0)))):
        with pytest.raises(ValueError, match="constant|read-only"):
            each.copy_from(1)
    assert not shared.numpy().flags.writeable
    with pytest.raises(BufferError):
        shared.__dlpack__()


def test_numpy_can_write_to_what_it_gets_through_dlpack_1() -> None:
    pytest.importorskip("numpy", minversion="2.3")
    flags = tc.zeros(2, dtype=tc.boolean)
    np.from_dlpack(flags)[1] = True
    assert flags.tolist() == [False, True]
    assert not np.from_dlpack(tc.from_dlpack(np.frombuffer(bytes(8)))).flags.writeable


def test_memory_lasts_as_long_as_anyone_uses_it() -> None:
    array = np.arange(1000.0)
    alive = weakref.ref(array)
    view = tc.from_dlpack(array)[1:].numpy()
    unused = tc.from_dlpack(array).__dlpack__()
    del array
    gc.collect()
    assert view[-1] == 999
    del view
    assert alive() is not None
    del unused
    assert alive() is None


def test_a_capsule_is_taken_once() -> None:
    capsule = tc.ones(2).__dlpack__()
    assert tc.from_dlpack(capsule).tolist() == [1, 1]
    with pytest.raises(TypeError, match="has not been used"):
        tc.from_dlpack(capsule)


def test_a_write_by_numpy_after_an_op_does_not_change_its_gradient() -> None:
    weight, x = tc.parameter([1.0]), tc.tensor([2.0])
    with tc.Tape() as tape:
        loss = (weight * x).sum()
        x.numpy()[0] = 100
        assert tape.gradient(loss, weight)[0].item() == 2


@pytest.mark.parametrize("copied", COPIERS)
@pytest.mark.parametrize("dtype", list(tc.DType))
def test_a_copy_has_elements_of_its_own(copied: Callable[[tc.Tensor], tc.Tensor], dtype: tc.DType) -> None:
    original = tc.tensor([[1, 0, 1], [1, 1, 0]], dtype).T
    made = copied(original)
    original.copy_from(0)
    del original
    assert made.dtype is dtype
    assert made.tolist() == [[1, 1], [0, 1], [1, 0]]


@pytest.mark.parametrize("copied", COPIERS)
def test_a_copied_module_keeps_its_ties_and_modes(copied: Callable[[tc.nn.Module], tc.nn.Module]) -> None:
    layer = tc.nn.Linear(2, 2)
    net = tc.nn.Sequential(layer, tc.tanh, layer)
    layer.weight.set_trainable(False)
    net.eval()
    expected = net(tc.ones(2)).tolist()
    made = copied(net)
    layer.weight.copy_from(0)
    assert made(tc.ones(2)).tolist() == expected
    assert [value.is_trainable() for value in made.parameters()] == [False, True]
    assert not made.is_training()

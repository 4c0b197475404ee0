"""Ops, operators and subscripts, against NumPy."""

import inspect
import json
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import topcell as tc
from topcell import _core

REALS = np.arange(1, 25, dtype=np.float64).reshape(2, 3, 4) / 8
INTEGERS = np.array([[1, 2, 3], [7, 5, 3]])
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "eq", "ne", "lt", "le", "gt", "ge"]


@pytest.mark.parametrize("name", [*ARITHMETIC, "and_", "or_", "xor", "lshift", "rshift"])
def test_an_operator_takes_a_number_or_an_array_on_either_side(name: str) -> None:
    apply = getattr(operator, name)
    array: Any = REALS if name in ARITHMETIC else INTEGERS
    for other in [2, array.dtype.type(3), array[0], tc.tensor(array[0])]:
        for ours, theirs in [
            (apply(tc.tensor(array), other), apply(array, np.asarray(other))),
            (apply(other, tc.tensor(array)), apply(np.asarray(other), array)),
        ]:
            assert isinstance(ours, tc.Tensor)
            assert ours.dtype == theirs.dtype.name
            np.testing.assert_allclose(ours.numpy(), theirs, rtol=1e-14)


def test_the_other_operators() -> None:
    x = tc.tensor(INTEGERS)
    assert (x @ x.T).tolist() == (INTEGERS @ INTEGERS.T).tolist()
    assert abs(-x).tolist() == (+x).tolist() == INTEGERS.tolist()
    assert (~x).tolist() == (~INTEGERS).tolist()
    assert 7 in x and 4 not in x
    assert operator.eq(x, None) is False
    assert {x: 1}[x] == 1


def test_a_complex_number_is_promoted_as_in_pytorch() -> None:
    product = tc.ones(2) * 2j
    assert product.dtype is tc.complex64
    assert product.imag.tolist() == [2, 2]


KEYS = [
    1,
    np.int64(-1),
    (0, 1, 2),
    (..., None, 1),
    slice(None, None, -1),
    (slice(None), slice(1, 10**30)),
    [1, 0, 1],
    [],
    ([0, 1], slice(None), [3, 2]),
    np.array([True, False]),
    REALS > 1,
    (),
]


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_a_subscript_reads_and_writes_as_in_numpy(key: tuple[int]) -> None:
    x, expected = tc.tensor(REALS), REALS.copy()
    assert x[key].shape == expected[key].shape
    assert x[key].tolist() == expected[key].tolist()
    expected[key] = -1
    assert tc.index_update(x, key, -1).tolist() == expected.tolist()
    x[key] = -1
    assert x.tolist() == expected.tolist()


def test_methods_take_sizes_one_by_one_or_as_a_list() -> None:
    x = tc.tensor(REALS)
    assert x.reshape(4, -1).shape == x.view([4, 6]).shape == (4, 6)
    assert x.permute(2, 0, 1).shape == (4, 2, 3)
    assert x.repeat(1, 2, 1).shape == (2, 6, 4)
    assert tc.zeros(2, 3, dtype=tc.int8).shape == tc.ones((2, 3)).shape == (2, 3)
    assert tc.einsum("ijk,ijk", x, x).item() == (REALS**2).sum()
    assert (x.size(-1), x.dim(), x.numel(), len(x), x.stride()) == (4, 3, 24, 2, (12, 4, 1))


def test_ops_with_several_results() -> None:
    x = tc.tensor(INTEGERS)
    assert x.max().item() == 7
    assert x.max(1).indices.tolist() == [2, 0]
    assert x.sort(descending=True).values.tolist() == [[3, 2, 1], [7, 5, 3]]
    assert [part.tolist() for part in x.unbind()] == [row.tolist() for row in x] == INTEGERS.tolist()
    assert len(tc.arange(1000).unbind()) == 1000
    assert tc.unique(x).tolist() == [1, 2, 3, 5, 7]


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, tc.float32),
        ([1, 2], tc.int64),
        ([[True]], tc.boolean),
        (1j, tc.complex64),
        (np.ones(2, ">f8"), tc.float64),
    ],
)
def test_data_chooses_the_dtype_as_in_pytorch(data: object, dtype: tc.DType) -> None:
    assert tc.tensor(data).dtype is dtype
    assert tc.tensor(data).tolist() == np.asarray(data).tolist()


def test_numpys_names_for_dtypes_serve_too() -> None:
    names: list[Any] = [np.int16, np.dtype("int16"), "int16", tc.int16]
    for name in names:
        assert tc.tensor([1], name).dtype is tc.ones(1).to(name).dtype is tc.int16


def test_a_tensor_of_one_element_is_a_number() -> None:
    assert tc.tensor(2**62 + 1).item() == 2**62 + 1
    assert ["a", "b"][tc.tensor(1)] == "b"
    assert f"{tc.tensor(0.25):.1e}" == "2.5e-01"
    assert not tc.tensor([0.0])


def test_a_parameter_refuses_to_be_rebound() -> None:
    weight, total = tc.parameter([1.0]), tc.zeros(1)
    total += weight
    with pytest.raises(TypeError, match="copy_from"):
        weight -= total
    weight.copy_from(weight - 3 * total)
    assert weight.item() == -2


def test_a_generator_has_numbers_of_its_own() -> None:
    tc.manual_seed(1)
    first = tc.randn(3).tolist()
    tc.manual_seed(1)
    assert tc.rand(3, generator=tc.Generator(5)).tolist() == tc.rand(3, generator=tc.Generator(5)).tolist()
    assert tc.randn(3).tolist() == first


def test_every_op_has_its_documentation_and_signature() -> None:
    signatures = [json.loads(text) for text in _core.op_signatures()]
    assert len(signatures) > 250
    for signature in signatures:
        op: Callable[..., object] = getattr(tc, signature["name"])
        assert op.__doc__ == signature["doc"] != ""
        names = [parameter["name"] for parameter in signature["parameters"]] + ["generator"] * signature["draws"]
        assert list(inspect.signature(op).parameters) == names


def test_a_dtype_may_follow_one_size() -> None:
    dtypes: list[Any] = [np.float64, np.dtype("float64"), "float64", tc.float64]
    for dtype in dtypes:
        assert (tc.zeros(3, dtype).shape, tc.zeros(3, dtype).dtype) == ((3,), tc.float64)
    assert tc.zeros(3, None).shape == (3,)
    second_size: Any = np.int64(2)
    assert tc.zeros(3, second_size).shape == (3, 2)

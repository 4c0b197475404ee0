"""The front end of examples/embed_python, against NumPy."""

import gc
import unittest
import weakref

import eager
import numpy as np
from binding import Error
from numpy.testing import assert_array_equal


class Exchange(unittest.TestCase):
    def test_every_layout_is_shared_both_ways(self) -> None:
        for dtype in ("uint8", "int32", "int64", "float16", "float32", "float64"):
            whole = np.arange(24).astype(dtype).reshape(4, 6)
            for array in (whole, whole.T, whole[1:, 2::3], whole[::-1, ::-2], whole[2, 3, ...], whole[:0]):
                with self.subTest(dtype=dtype, strides=array.strides):
                    tensor = eager.from_dlpack(array)
                    self.assertEqual((tensor.dtype, tensor.shape), (dtype, array.shape))
                    assert_array_equal(tensor.to("float64").mul(2).numpy(), array * 2.0)
                    self.assertEqual(np.shares_memory(tensor.numpy(), array), array.size != 0)

    def test_an_array_lives_as_long_as_its_last_user(self) -> None:
        array = np.ones(3)
        alive = weakref.ref(array)
        tensor = eager.from_dlpack(array)
        back, unused = tensor.numpy(), tensor.__dlpack__()
        del array, tensor, back
        self.assertIsNotNone(alive())
        del unused
        gc.collect()
        self.assertIsNone(alive())

    def test_an_unknown_dtype_is_refused_and_let_go(self) -> None:
        array = np.ones(3, dtype=np.uint16)
        alive = weakref.ref(array)
        with self.assertRaisesRegex(Error, "no dtype has type code 1, 16 bits"):
            eager.from_dlpack(array)
        del array
        gc.collect()
        self.assertIsNone(alive())

    def test_a_dtype_that_numpy_cannot_take_is_refused(self) -> None:
        with self.assertRaisesRegex(BufferError, "takes no bool"):
            np.from_dlpack(eager.ones(2).gt(0))


class Gradients(unittest.TestCase):
    def setUp(self) -> None:
        self.array = np.array([1.0, 2.0, 3.0])
        self.x = eager.from_dlpack(self.array, requires_grad=True)

    def assert_grad(self, expected: list[float]) -> None:
        assert self.x.grad is not None
        assert_array_equal(self.x.grad.numpy(), expected)

    def test_backward_accumulates(self) -> None:
        (self.x * self.x).sum().backward()
        self.assert_grad([2, 4, 6])
        self.x.backward(eager.ones(3, dtype="float64"))
        self.assert_grad([3, 5, 7])

    def test_no_grad_and_detach_make_constants(self) -> None:
        doubled = 2 * self.x
        with eager.no_grad():
            constant = doubled * 5
        self.assertFalse(constant.requires_grad or doubled.detach().requires_grad or doubled.argmax().requires_grad)
        (doubled + constant * self.x + doubled.detach()).sum().backward()
        self.assert_grad([12, 22, 32])

    def test_a_freed_graph_is_an_error_not_a_constant(self) -> None:
        square = self.x * self.x
        square.sum().backward(retain_graph=True)
        square.sum().backward()
        self.assert_grad([4, 8, 12])
        with self.assertRaisesRegex(Error, "retain_graph"):
            (square * self.x).sum().backward()

    def test_a_marked_write_fails_the_gradient_that_needs_the_old_elements(self) -> None:
        loss = (self.x * self.x).sum()
        self.array[0] = 9
        self.x.mark_written()
        with self.assertRaisesRegex(Error, "written after the op used it"):
            loss.backward()

    def test_lists_go_in_and_come_out(self) -> None:
        parts = eager.cat([self.x] * 7, dim=0).unbind()
        self.assertEqual(len(parts), 21)
        (parts[0] + 3 * parts[20]).backward()
        self.assert_grad([1, 0, 3])

    def test_an_update_by_hand_reaches_the_array(self) -> None:
        self.x.square().sum().backward()
        with eager.no_grad():
            self.x.copy_(self.x - eager.mul(self.x.grad, 0.25))
        assert_array_equal(self.array, [0.5, 1, 1.5])


if __name__ == "__main__":
    unittest.main()

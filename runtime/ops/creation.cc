// The table's entries for `creation.h`.

#include "runtime/ops/creation.h"

#include <topcell/creation.h>

namespace topcell {

OpFamily creation_ops() {
  using A = const Arguments&;
  return {{{"scalar", "value, dtype", [](A a) -> Tensors { return scalar(a.number(0), {dtype_in(a, 1)}); }},
           {"full", "shape, fill_value, dtype",
            [](A a) -> Tensors { return full(a.sizes(0), a.number(1), {dtype_in(a, 2)}); }},
           {"zeros", "shape, dtype", [](A a) -> Tensors { return zeros(a.sizes(0), {dtype_in(a, 1)}); }},
           {"ones", "shape, dtype", [](A a) -> Tensors { return ones(a.sizes(0), {dtype_in(a, 1)}); }},
           {"full_like", "input, fill_value, dtype",
            [](A a) -> Tensors { return full_like(a.tensor(0), a.number(1), {dtype_in(a, 2)}); }},
           {"zeros_like", "input, dtype", [](A a) -> Tensors { return zeros_like(a.tensor(0), {dtype_in(a, 1)}); }},
           {"ones_like", "input, dtype", [](A a) -> Tensors { return ones_like(a.tensor(0), {dtype_in(a, 1)}); }},
           {"arange", "start, end, step, dtype",
            [](A a) -> Tensors {
              // As in PyTorch, a single bound is the end.
              const Operand start = a.has(0) && a.has(1) ? a.operand(0) : 0;
              return arange(start, a.operand(a.has(1) || !a.has(0) ? 1 : 0), a.has(2) ? a.operand(2) : 1,
                            {dtype_in(a, 3)});
            }},
           {"linspace", "start, end, steps, dtype",
            [](A a) -> Tensors { return linspace(a.operand(0), a.operand(1), a.index(2), {dtype_in(a, 3)}); }},
           {"eye", "n, m, dtype",
            [](A a) -> Tensors { return eye(a.index(0), a.index(a.has(1) ? 1 : 0), {dtype_in(a, 2)}); }}},
          {}};
}

}  // namespace topcell

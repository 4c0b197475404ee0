// The table's entries for the tensors of one value, which `runtime/creation.cc` makes.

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
           {"ones_like", "input, dtype", [](A a) -> Tensors { return ones_like(a.tensor(0), {dtype_in(a, 1)}); }}},
          {}};
}

}  // namespace topcell

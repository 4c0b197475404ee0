// Gathers that first spread out their index or their input.

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/gathers.h>
#include <topcell/ops/reductions.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/arguments.h"
#include "runtime/ops/picking.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/shape_checks.h"
#include "runtime/ops/sizes.h"

namespace topcell {
namespace op {
namespace {

/// Each i, `counts[i]` times. An entry of the result is the number of runs that have ended before it.
Tensor run_numbers(const Tensor& counts) {
  const Tensor total = sum(counts);
  const Tensor one_each = expand(scalar(1), shape_of(counts));
  const Tensor endings = update_entries(expanded_zeros(int64, {total + 1}), 0, cumsum(counts, 0), one_each, true);
  return cumsum(narrow(endings, 0, 0, total), 0);
}

}  // namespace
}  // namespace op

using namespace op;

Tensor take_along_dim(Input input, const Tensor& indices, std::optional<int64_t> dim) {
  return public_op("take_along_dim", input, indices).with(dim).run([&] {
    if (!dim) return take_along_dim(flatten(input), flatten(indices), 0);
    require(ErrorKind::shape, input->rank() == indices.rank(), "the input and the indices must have one rank");
    const int along = existing_dim(input, *dim);
    const Tensor positions = flat_positions({size_of(input, along)}, indices);
    const Tensor others = broadcast_sizes(sizes_around(input, along, 1), sizes_around(indices, along, 1));
    const Sizes shape{slice(others, 0, 0, along), -1, slice(others, 0, along + 1)};
    const Tensor x = expand(input, shape);
    return gather(x, along, expand(positions, shape));
  });
}

Tensor repeat_interleave(Input input, Integer repeats, std::optional<int64_t> dim) {
  return public_op("repeat_interleave", input, repeats).with(dim).run([&] {
    if (!dim) return repeat_interleave(flatten(input), repeats, 0);
    const int along = existing_dim(input, *dim);
    const Tensor counts = Sizes{repeats}.tensor();
    const Tensor x = provided(input, counts >= 0, Demand::nonnegative_repeats);
    if (repeats.tensor() && repeats.tensor()->rank() == 1) {
      const Sizes length{size_of(x, along)};
      return select_entries(x, along, run_numbers(expand(broadcasting_to(counts, length, Checked::repeats), length)));
    }
    const Tensor single = unsqueeze(x, along + 1);
    return flatten(clone(expand(single, sizes_around(single, along + 1, counts))), along, along + 1);
  });
}

OpFamily repeat_ops() {
  using A = const Arguments&;
  return {{{"take_along_dim", "input, indices, dim",
            [](A a) -> Tensors { return take_along_dim(a.tensor(0), a.tensor(1), optional_dim_in(a, 2)); }},
           {"repeat_interleave", "input, repeats, dim",
            [](A a) -> Tensors { return repeat_interleave(a.tensor(0), a.index(1), optional_dim_in(a, 2)); }}},
          {}};
}

}  // namespace topcell

#include <topcell/ops/arithmetic.h>
#include <topcell/ops/einsum.h>
#include <topcell/ops/gathers.h>
#include <topcell/ops/geometry.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/rearrangements.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include <string>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/shape_checks.h"

namespace topcell {
namespace op {
namespace {

/// The equation of `einsum` that sums over those pairs of dimensions.
std::string contraction_equation(int rank_a, int rank_b, const Ints& dims_a, const Ints& dims_b) {
  require(ErrorKind::shape, dims_a.empty() || std::min(rank_a, rank_b) > 0, "a 0-d tensor has no dim to sum over");
  const DimSet summed_a = DimSet::of(dims_a, rank_a);
  const DimSet summed_b = DimSet::of(dims_b, rank_b);
  std::string of_a;
  std::string of_b;
  std::string kept;
  for (int dim = 0; dim < rank_a; ++dim) {
    of_a += static_cast<char>('a' + dim);
    if (!summed_a.has(dim)) kept += of_a.back();
  }
  for (int dim = 0; dim < rank_b; ++dim) {
    of_b += static_cast<char>('A' + dim);
    if (!summed_b.has(dim)) kept += of_b.back();
  }
  for (size_t i = 0; i < dims_a.size(); ++i) of_b[wrap_dim(dims_b[i], rank_b)] = of_a[wrap_dim(dims_a[i], rank_a)];
  return of_a.append(",").append(of_b).append("->").append(kept);
}

/// In the table, `dims` is a count, or one list with the dims of `a` and then those of `b`.
Tensors tensordot_entry(const Arguments& a) {
  if (!a.holds<Ints>(2)) return tensordot(a.tensor(0), a.tensor(1), a.integer(2, 2));
  const Ints dims = a.ints(2);
  const std::span all(dims.data(), dims.size());
  return tensordot(a.tensor(0), a.tensor(1), all.first(all.size() / 2), all.subspan(all.size() / 2));
}

}  // namespace
}  // namespace op

using namespace op;

Tensor trace(Input input) {
  return public_op("trace", input).run([&] {
    require(ErrorKind::shape, input->rank() == 2, "needs a matrix");
    return sum(diagonal(input));
  });
}

Tensor cross(Input input, const Tensor& other, int64_t dim) {
  return public_op("cross", input, other, dim).run([&] {
    require(ErrorKind::shape, input->rank() == other.rank(), "the operands must have one rank");
    require_same(input->dtype(), other.dtype(), "the operands");
    const int along = existing_dim(input, dim);
    const Tensor a =
        provided(input, (size_of(input, along) == 3) & (size_of(other, along) == 3), Demand::three_components);
    // Entry i of this is a[i] b[i + 1] - a[i + 1] b[i], which is component i + 2.
    const Tensor rising = a * roll(other, -1, along);
    return roll(rising - roll(a, -1, along) * other, -1, along);
  });
}

Tensor kron(Input input, const Tensor& other) {
  return public_op("kron", input, other).run([&] {
    const int rank = std::max(input->rank(), other.rank());
    Tensor a = unsqueeze_dims(input, DimSet::all(rank - input->rank()));
    const Tensor b = unsqueeze_dims(other, DimSet::all(rank - other.rank()));
    const Tensor blocks = tile(b, shape_of(a));
    for (int dim = rank; dim-- > 0;) a = repeat_interleave(a, size_of(b, dim), dim);
    return a * blocks;
  });
}

Tensor tensordot(Input a, const Tensor& b, int64_t dims) {
  return public_op("tensordot", a, b, dims).run([&] {
    const int most = std::min(a->rank(), b.rank());
    require(dims >= 0 && dims <= most, "dims must be between 0 and {}", most);
    Ints last;
    Ints first;
    for (int64_t i = 0; i < dims; ++i) {
      last.push_back(i - dims);
      first.push_back(i);
    }
    return tensordot(a, b, last, first);
  });
}

Tensor tensordot(Input a, const Tensor& b, const Ints& dims_a, const Ints& dims_b) {
  // Once the two lists are one, as the table of ops has them, their lengths are lost.
  if (dims_a.size() != dims_b.size()) {
    const Call scope("tensordot", a, b, dims_a, dims_b);
    fail("needs as many dims of one operand as of the other");
  }
  Ints dims = dims_a;
  for (const int64_t dim : dims_b) dims.push_back(dim);
  return public_op("tensordot", a, b, dims).run([&] {
    require_same(a->dtype(), b.dtype(), "the operands");
    return einsum(contraction_equation(a->rank(), b.rank(), dims_a, dims_b), {*a, b});
  });
}

OpFamily tensor_product_ops() {
  using A = const Arguments&;
  return {
      {unary_entry<trace>("trace"),
       {"cross", "input, other, dim", [](A a) -> Tensors { return cross(a.tensor(0), a.tensor(1), a.integer(2, -1)); }},
       {"kron", "input, other", [](A a) -> Tensors { return kron(a.tensor(0), a.tensor(1)); }},
       {"tensordot", "a, b, dims", tensordot_entry}},
      {}};
}

}  // namespace topcell

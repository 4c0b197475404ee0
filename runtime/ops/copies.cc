#include <topcell/ops/copies.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/fitting.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

struct Cast {
  static constexpr const char* name = "to";
  static constexpr bool gives_view = true;
  static constexpr std::array keeps{nothing};
  DType dtype = float32;

  void attributes(Fields& f) { f("dtype", dtype); }
  TensorType infer(Shaped x) const { return {dtype, x}; }
  void values(SizeVector& out, Values x) const { x.append_to(out); }
  Tensor produce(const TensorType& /*type*/, const Tensor& x) const {
    return x.dtype() == dtype ? alias(x) : dense_copy(x, dtype);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, to(dy, x.dtype())); }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

/// A cast that refuses what it would wrap, or make infinite.
struct NarrowingCast {
  static constexpr const char* name = "narrowing_cast";
  static constexpr bool takes_any_dtype = true;
  static constexpr bool differentiable = false;
  DType dtype = float32;

  void attributes(Fields& f) { f("dtype", dtype); }
  TensorType infer(Shaped x) const { return {dtype, x}; }
  void values(SizeVector& out, Values x) const { x.append_to(out); }
  Tensor produce(const TensorType& /*type*/, const Tensor& x) const { return fitting_copy(x, dtype); }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

struct Identity {
  static constexpr std::array keeps{nothing};

  void values(SizeVector& out, Values x) const { x.append_to(out); }
  void gradient(GradBuilder& g, const Tensor& dy, Value x) const { g.give(x, dy); }
};

struct Clone : Identity {
  static constexpr const char* name = "clone";
  static constexpr bool takes_any_dtype = true;
  static constexpr std::array linear_in{input(0)};

  Tensor produce(const TensorType& /*type*/, const Tensor& x) const { return dense_copy(x); }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

struct Contiguous : Identity {
  static constexpr const char* name = "contiguous";
  static constexpr bool gives_view = true;

  Tensor produce(const TensorType& /*type*/, const Tensor& x) const {
    return x.is_contiguous() ? alias(x) : dense_copy(x);
  }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

struct Detach : Identity {
  static constexpr const char* name = "detach";
  static constexpr bool differentiable = false;
  static constexpr bool gives_view = true;

  Tensor produce(const TensorType& /*type*/, const Tensor& x) const { return detached_alias(x); }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

}  // namespace

Tensor narrowed(const Tensor& tensor, DType dtype) {
  return spans(dtype, tensor.dtype()) ? promoted(tensor, dtype) : call(NarrowingCast{dtype}, tensor);
}

const detail::Definition& clone_definition() { return detail::definition<Clone>; }
const detail::Definition& detach_definition() { return detail::definition<Detach>; }

}  // namespace op

using namespace op;

Tensor to(Input input, DType dtype) {
  return public_op("to", input, dtype).run([&] { return call(Cast{dtype}, *input); });
}

Tensor clone(Input input) {
  return public_op("clone", input).run([&] { return call(Clone{}, *input); });
}

Tensor contiguous(Input input) {
  return public_op("contiguous", input).run([&] { return call(Contiguous{}, *input); });
}

Tensor detach(Input input) {
  return public_op("detach", input).run([&] { return call(Detach{}, *input); });
}

OpFamily copy_ops() {
  return {{{"to", "input, dtype", [](const Arguments& a) -> Tensors { return to(a.tensor(0), a.dtype(1)); }},
           unary_entry<clone>("clone"),
           unary_entry<contiguous>("contiguous"),
           unary_entry<detach>("detach")},
          primitives<Cast, NarrowingCast, Clone, Contiguous, Detach>()};
}

}  // namespace topcell

#include <topcell/op.h>

#include "runtime/host/writes.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

/// What `copy_from` does, in the form in which a jitted function repeats it.
struct WriteBuffer {
  static constexpr const char* name = "write_buffer";
  static constexpr bool has_effect = true;
  static constexpr bool differentiable = false;

  TensorType infer(Shaped target, Shaped source) const {
    require_broadcasts(source, target, "the source");
    return {uint8, {0}};
  }
  Tensor produce(const TensorType& type, const Tensor& target, const Tensor& source) const {
    overwrite(target, source);
    return empty(type);
  }
};

}  // namespace

const detail::Definition& write_definition() { return detail::definition<WriteBuffer>; }

void write_buffer(const Tensor& target, const Tensor& source) { call(WriteBuffer{}, target, source); }

}  // namespace op
}  // namespace topcell

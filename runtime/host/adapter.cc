#include <topcell/adapter.h>
#include <topcell/op/call.h>

namespace topcell {

Tensor detail::fold(const char* name, Tensor (*combine)(Operand, Operand), const Tensors& tensors, Location at) {
  const op::TransparentCall call(name, at, tensors);
  if (tensors.empty()) op::fail("needs at least one tensor");
  Tensor result = tensors[0];
  for (size_t i = 1; i < tensors.size(); ++i) result = combine(result, tensors[i]);
  return result;
}

}  // namespace topcell

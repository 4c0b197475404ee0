#include <topcell/op/dependence.h>

#include "runtime/op_table.h"

namespace topcell::op {

Dependence dependence(std::string_view primitive, size_t input) {
  const Call call("dependence", Location{}, primitive, input);
  const Definition* definition = find_primitive(primitive);
  if (!definition) fail("no primitive has this name");
  const Signature& signature = definition->signature;
  if (!signature.variadic && input >= signature.parameters) fail("the op takes {} inputs", int{signature.parameters});
  return signature.of(input);
}

}  // namespace topcell::op

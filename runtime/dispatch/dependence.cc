#include <topcell/op/dependence.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/stored_names.h"

namespace topcell::op {

Dependence dependence(std::string_view primitive, size_t input) {
  const Call call("dependence", Location{}, primitive, input);
  const detail::Definition* definition = primitive_stored_as(std::string(primitive_prefix).append(primitive));
  if (!definition) definition = find_primitive(primitive);
  if (!definition) fail("no primitive has this name");
  const detail::Signature& signature = definition->signature;
  if (!signature.variadic && input >= signature.parameters) fail("the op takes {} inputs", int{signature.parameters});
  return signature.of(input);
}

/// A public op may be composed of several primitives, so its entry in the table is asked how it reads each argument.
Dependence dependence(std::string_view op, std::string_view parameter) {
  const Call call("dependence", Location{}, op, parameter);
  const OpEntry* entry = find_op(op);
  if (!entry) fail("no op has this name");
  const size_t position = entry->position_of(parameter);
  return entry->probe().parameters[position].is_operand ? Dependence::shape : Dependence::value;
}

}  // namespace topcell::op

#pragma once

#include <topcell/abstract.h>

#include <map>
#include <memory>
#include <optional>

#include "runtime/size_emitter.h"
#include "runtime/storage.h"

namespace topcell {

using Specs = std::shared_ptr<const std::vector<Spec>>;

/// Declared inputs as one step met them: `specs` hold for the inputs of its marker node.
struct Declaration {
  Specs specs;
  int32_t node;
};

/// Null for an empty list, which declares nothing.
Specs share(std::vector<Spec> specs);

/// Makes the sizes of one declaration.
class DeclaredSizes {
 public:
  explicit DeclaredSizes(SizeEmitter& emitter) : emitter_(emitter) {}
  /// None if the spec says nothing of that dimension. A new symbol is read from `place`.
  std::optional<op::Size> size(const Spec& spec, int dim, int64_t place);

 private:
  SizeEmitter& emitter_;
  std::map<std::string_view, op::Size> symbols_;
};

/// Widens the steps of the tapes that are recording, by specs that these tensors have met.
void declare_to_open_tapes(const Specs& specs, const Tensors& arguments);

/// Fails, naming the argument and the rule, unless the arguments meet the specs.
void check_arguments(const std::vector<Spec>& specs, const Tensors& arguments, const std::string& cell);

}  // namespace topcell

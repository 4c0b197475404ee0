#include "dynamic/widening/declaration.h"

#include <sstream>

namespace topcell {
namespace {

class ArgumentCheck {
 public:
  ArgumentCheck(const std::vector<Spec>& specs, const Tensors& arguments, const std::string& cell)
      : specs_(specs), arguments_(arguments), cell_(cell) {}

  void check(size_t index) {
    index_ = index;
    const Spec& spec = specs_[index];
    const Tensor& argument = arguments_.begin()[index];
    if (argument.dtype() != spec.dtype()) fail("its dtype must be {}", spec.dtype());
    if (!spec.has_rank()) return;
    if (argument.rank() != std::ssize(spec.dims())) fail("its rank must be {}", spec.dims().size());
    for (int dim = 0; dim < argument.rank(); ++dim) {
      const Spec::Dim& declared = spec.dims()[dim];
      if (declared.size != unknown && declared.size != argument.size(dim)) {
        fail("dim {} must be {}", dim, declared.size);
      }
      if (!declared.symbol.empty()) check_symbol(declared, argument.size(dim));
    }
  }

 private:
  void check_symbol(const Spec::Dim& declared, int64_t size) {
    const std::string& name = declared.symbol;
    const auto [min, max, divisor, remainder] = declared.options;
    if (size < min) fail("{} must be at least {}, but is {}", name, min, size);
    if (size > max) fail("{} must be at most {}, but is {}", name, max, size);
    if (size % divisor != remainder) {
      if (remainder == 0) fail("{} must be a multiple of {}, but is {}", name, divisor, size);
      fail("{} must be {} more than a multiple of {}, but is {}", name, remainder, divisor, size);
    }
    for (const auto& [symbol, first_size, argument] : bound_) {
      if (*symbol != name) continue;
      if (first_size != size) fail("{} is {} in argument {}, but {} here", name, first_size, argument, size);
      return;
    }
    bound_.push_back({&name, size, index_});
  }

  template <class... Details>
  [[noreturn]] void fail(std::string_view rule, const Details&... details) const {
    std::ostringstream spec;
    spec << specs_[index_];
    op::fail(std::string("argument {} of '{}', {}, breaks its declaration {}: ").append(rule), index_, cell_,
             arguments_[index_], spec.str(), details...);
  }

  struct Binding {
    const std::string* symbol;
    int64_t size;
    size_t argument;
  };

  const std::vector<Spec>& specs_;
  const Tensors& arguments_;
  const std::string& cell_;
  size_t index_ = 0;
  PoolVector<Binding> bound_;
};

}  // namespace

Specs share(std::vector<Spec> specs) {
  return specs.empty() ? nullptr : std::make_shared<const std::vector<Spec>>(std::move(specs));
}

void check_arguments(const std::vector<Spec>& specs, const Tensors& arguments, const std::string& cell) {
  if (specs.size() != arguments.size()) {
    op::fail("'{}' declares {} inputs, but was given {}", cell, specs.size(), arguments.size());
  }
  ArgumentCheck check(specs, arguments, cell);
  for (size_t index = 0; index < specs.size(); ++index) check.check(index);
}

}  // namespace topcell

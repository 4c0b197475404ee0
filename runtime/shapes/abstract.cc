#include <topcell/abstract.h>
#include <topcell/op/call.h>

#include <atomic>
#include <ostream>

namespace topcell {
namespace {

std::string made_up_name() {
  static std::atomic<int64_t> count{0};
  return "$" + op::to_text(count++);
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Abstract& abstract) {
  return out << abstract.dtype << abstract.shape;
}

Symbol::Symbol(SymbolOptions options) : Symbol("", options) {}

Symbol::Symbol(std::string_view name, SymbolOptions options)
    : name_(name.empty() ? made_up_name() : std::string(name)), options_(options) {
  const op::Call call("Symbol", Location{}, name_);
  const auto [min, max, divisor, remainder] = options;
  if (min < 0 || max < min) op::fail("needs 0 <= min <= max, but they are {} and {}", min, max);
  if (remainder < 0 || remainder >= divisor) {
    op::fail("needs 0 <= remainder < divisor, but they are {} and {}", remainder, divisor);
  }
  const int64_t to_first = remainder - min % divisor;
  if ((to_first < 0 ? to_first + divisor : to_first) > max - min) {
    op::fail("no size from {} to {} is {} more than a multiple of {}", min, max, remainder, divisor);
  }
}

Spec::Spec(DType dtype, std::initializer_list<Dim> dims) : dtype_(dtype), dims_(dims) { check(); }

Spec::Spec(DType dtype, std::vector<Dim> dims) : dtype_(dtype), dims_(std::move(dims)) { check(); }

Spec::Spec(DType dtype, const Ints& shape) : dtype_(dtype), dims_(shape.begin(), shape.end()) { check(); }

void Spec::check() const {
  const op::Call call("Spec", Location{}, dtype_);
  if (dims_.size() > max_rank) op::fail("a tensor has at most {} dimensions", max_rank);
  for (const Dim& dim : dims_) {
    if (dim.size < unknown && has_rank()) {
      op::fail("{} is no size: use a number from 0, unknown or a Symbol, or unknown_rank alone", dim.size);
    }
  }
}

Abstract Spec::abstract() const {
  Abstract abstract{dtype_};
  for (const Dim& dim : dims_) abstract.shape.push_back(dim.size);
  return abstract;
}

std::ostream& operator<<(std::ostream& out, const Spec& spec) {
  out << spec.dtype() << '[';
  for (const Spec::Dim& dim : spec.dims()) {
    out << (&dim == spec.dims().data() ? "" : ", ") << (dim.symbol.empty() ? op::to_text(dim.size) : dim.symbol);
  }
  return out << ']';
}

}  // namespace topcell

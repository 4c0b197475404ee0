// The ops that are also members of `Tensor`. Each hands the caller's line to the function of its name.

#include <topcell/ops.h>

namespace topcell {

Tensor Tensor::operator[](const Index& entry) const { return (*this)(entry); }

Tensor Tensor::abs(Location at) const { return topcell::abs({*this, at}); }
Tensor Tensor::neg(Location at) const { return topcell::neg({*this, at}); }
Tensor Tensor::sign(Location at) const { return topcell::sign({*this, at}); }
Tensor Tensor::square(Location at) const { return topcell::square({*this, at}); }
Tensor Tensor::reciprocal(Location at) const { return topcell::reciprocal({*this, at}); }
Tensor Tensor::sqrt(Location at) const { return topcell::sqrt({*this, at}); }
Tensor Tensor::rsqrt(Location at) const { return topcell::rsqrt({*this, at}); }
Tensor Tensor::exp(Location at) const { return topcell::exp({*this, at}); }
Tensor Tensor::expm1(Location at) const { return topcell::expm1({*this, at}); }
Tensor Tensor::log(Location at) const { return topcell::log({*this, at}); }
Tensor Tensor::log1p(Location at) const { return topcell::log1p({*this, at}); }
Tensor Tensor::log2(Location at) const { return topcell::log2({*this, at}); }
Tensor Tensor::log10(Location at) const { return topcell::log10({*this, at}); }
Tensor Tensor::erf(Location at) const { return topcell::erf({*this, at}); }
Tensor Tensor::sin(Location at) const { return topcell::sin({*this, at}); }
Tensor Tensor::cos(Location at) const { return topcell::cos({*this, at}); }
Tensor Tensor::tan(Location at) const { return topcell::tan({*this, at}); }
Tensor Tensor::tanh(Location at) const { return topcell::tanh({*this, at}); }
Tensor Tensor::sigmoid(Location at) const { return topcell::sigmoid({*this, at}); }
Tensor Tensor::relu(Location at) const { return topcell::relu({*this, at}); }
Tensor Tensor::floor(Location at) const { return topcell::floor({*this, at}); }
Tensor Tensor::ceil(Location at) const { return topcell::ceil({*this, at}); }
Tensor Tensor::round(Location at) const { return topcell::round({*this, at}); }
Tensor Tensor::isnan(Location at) const { return topcell::isnan({*this, at}); }
Tensor Tensor::isinf(Location at) const { return topcell::isinf({*this, at}); }
Tensor Tensor::isfinite(Location at) const { return topcell::isfinite({*this, at}); }
Tensor Tensor::logical_not(Location at) const { return topcell::logical_not({*this, at}); }
Tensor Tensor::add(Operand other) const { return topcell::add({*this, other.location()}, other); }
Tensor Tensor::sub(Operand other) const { return topcell::sub({*this, other.location()}, other); }
Tensor Tensor::mul(Operand other) const { return topcell::mul({*this, other.location()}, other); }
Tensor Tensor::div(Operand other) const { return topcell::div({*this, other.location()}, other); }
Tensor Tensor::pow(Operand other) const { return topcell::pow({*this, other.location()}, other); }
Tensor Tensor::maximum(Operand other) const { return topcell::maximum({*this, other.location()}, other); }
Tensor Tensor::minimum(Operand other) const { return topcell::minimum({*this, other.location()}, other); }
Tensor Tensor::eq(Operand other) const { return topcell::eq({*this, other.location()}, other); }
Tensor Tensor::ne(Operand other) const { return topcell::ne({*this, other.location()}, other); }
Tensor Tensor::lt(Operand other) const { return topcell::lt({*this, other.location()}, other); }
Tensor Tensor::le(Operand other) const { return topcell::le({*this, other.location()}, other); }
Tensor Tensor::gt(Operand other) const { return topcell::gt({*this, other.location()}, other); }
Tensor Tensor::ge(Operand other) const { return topcell::ge({*this, other.location()}, other); }
Tensor Tensor::clamp(Operand min) const { return topcell::clamp({*this, min.location()}, min); }
Tensor Tensor::clamp(const std::optional<Operand>& min, const std::optional<Operand>& max, Location at) const {
  return topcell::clamp({*this, at}, min, max);
}
Tensor Tensor::masked_fill(const Tensor& mask, Operand value) const {
  return topcell::masked_fill({*this, value.location()}, mask, value);
}

Tensor Tensor::matmul(const Tensor& other, Location at) const { return topcell::matmul({*this, at}, other); }
Tensor Tensor::dot(const Tensor& other, Location at) const { return topcell::dot({*this, at}, other); }
Tensor Tensor::sum(const Ints& dims, bool keepdim, Location at) const {
  return topcell::sum({*this, at}, dims, keepdim);
}
Tensor Tensor::mean(const Ints& dims, bool keepdim, Location at) const {
  return topcell::mean({*this, at}, dims, keepdim);
}
Tensor Tensor::prod(const Ints& dims, bool keepdim, Location at) const {
  return topcell::prod({*this, at}, dims, keepdim);
}
Tensor Tensor::amax(const Ints& dims, bool keepdim, Location at) const {
  return topcell::amax({*this, at}, dims, keepdim);
}
Tensor Tensor::amin(const Ints& dims, bool keepdim, Location at) const {
  return topcell::amin({*this, at}, dims, keepdim);
}
Tensor Tensor::all(const Ints& dims, bool keepdim, Location at) const {
  return topcell::all({*this, at}, dims, keepdim);
}
Tensor Tensor::any(const Ints& dims, bool keepdim, Location at) const {
  return topcell::any({*this, at}, dims, keepdim);
}
Tensor Tensor::logsumexp(const Ints& dims, bool keepdim, Location at) const {
  return topcell::logsumexp({*this, at}, dims, keepdim);
}
Tensor Tensor::var(const Ints& dims, Location at) const { return topcell::var({*this, at}, dims); }
Tensor Tensor::var(const Ints& dims, VarianceOptions options, Location at) const {
  return topcell::var({*this, at}, dims, options);
}
Tensor Tensor::stddev(const Ints& dims, Location at) const { return topcell::stddev({*this, at}, dims); }
Tensor Tensor::stddev(const Ints& dims, VarianceOptions options, Location at) const {
  return topcell::stddev({*this, at}, dims, options);
}
Tensor Tensor::cumsum(int64_t dim, Location at) const { return topcell::cumsum({*this, at}, dim); }
Tensor Tensor::softmax(int64_t dim, Location at) const { return topcell::softmax({*this, at}, dim); }
Tensor Tensor::log_softmax(int64_t dim, Location at) const { return topcell::log_softmax({*this, at}, dim); }
Tensor Tensor::max(Location at) const { return topcell::max({*this, at}); }
ValuesAndIndices Tensor::max(detail::AnyInt dim, bool keepdim, Location at) const {
  return topcell::max({*this, at}, dim, keepdim);
}
Tensor Tensor::min(Location at) const { return topcell::min({*this, at}); }
ValuesAndIndices Tensor::min(detail::AnyInt dim, bool keepdim, Location at) const {
  return topcell::min({*this, at}, dim, keepdim);
}
Tensor Tensor::argmax(std::optional<int64_t> dim, bool keepdim, Location at) const {
  return topcell::argmax({*this, at}, dim, keepdim);
}
Tensor Tensor::argmin(std::optional<int64_t> dim, bool keepdim, Location at) const {
  return topcell::argmin({*this, at}, dim, keepdim);
}
ValuesAndIndices Tensor::sort(int64_t dim, Location at) const { return topcell::sort({*this, at}, dim); }
ValuesAndIndices Tensor::sort(int64_t dim, SortOptions options, Location at) const {
  return topcell::sort({*this, at}, dim, options);
}
Tensor Tensor::argsort(int64_t dim, Location at) const { return topcell::argsort({*this, at}, dim); }
Tensor Tensor::argsort(int64_t dim, SortOptions options, Location at) const {
  return topcell::argsort({*this, at}, dim, options);
}
ValuesAndIndices Tensor::topk(Integer k, int64_t dim, Location at) const { return topcell::topk({*this, at}, k, dim); }
ValuesAndIndices Tensor::topk(Integer k, int64_t dim, TopkOptions options, Location at) const {
  return topcell::topk({*this, at}, k, dim, options);
}

Tensor Tensor::reshape(const Sizes& shape, Location at) const { return topcell::reshape({*this, at}, shape); }
Tensor Tensor::expand(const Sizes& shape, Location at) const { return topcell::expand({*this, at}, shape); }
Tensor Tensor::transpose(int64_t dim0, int64_t dim1, Location at) const {
  return topcell::transpose({*this, at}, dim0, dim1);
}
Tensor Tensor::permute(const Ints& dims, Location at) const { return topcell::permute({*this, at}, dims); }
Tensor Tensor::flatten(int64_t start_dim, int64_t end_dim, Location at) const {
  return topcell::flatten({*this, at}, start_dim, end_dim);
}
Tensor Tensor::unflatten(int64_t dim, const Sizes& sizes, Location at) const {
  return topcell::unflatten({*this, at}, dim, sizes);
}
Tensor Tensor::squeeze(Location at) const { return topcell::squeeze({*this, at}); }
Tensor Tensor::squeeze(const Ints& dims, Location at) const { return topcell::squeeze({*this, at}, dims); }
Tensor Tensor::unsqueeze(int64_t dim, Location at) const { return topcell::unsqueeze({*this, at}, dim); }
Tensor Tensor::narrow(int64_t dim, Integer start, Integer length, Location at) const {
  return topcell::narrow({*this, at}, dim, start, length);
}
Tensor Tensor::select(int64_t dim, Integer index, Location at) const {
  return topcell::select({*this, at}, dim, index);
}
Tensors Tensor::split(const Sizes& sizes, int64_t dim, Location at) const {
  return topcell::split({*this, at}, sizes, dim);
}
Tensors Tensor::chunk(int64_t chunks, int64_t dim, Location at) const {
  return topcell::chunk({*this, at}, chunks, dim);
}
Tensors Tensor::unbind(int64_t dim, Location at) const { return topcell::unbind({*this, at}, dim); }
Tensor Tensor::gather(int64_t dim, const Tensor& index, Location at) const {
  return topcell::gather({*this, at}, dim, index);
}
Tensor Tensor::index_select(int64_t dim, const Tensor& index, Location at) const {
  return topcell::index_select({*this, at}, dim, index);
}
Tensor Tensor::flip(const Ints& dims, Location at) const { return topcell::flip({*this, at}, dims); }
Tensor Tensor::tile(const Sizes& dims, Location at) const { return topcell::tile({*this, at}, dims); }
Tensor Tensor::tril(int64_t diagonal, Location at) const { return topcell::tril({*this, at}, diagonal); }
Tensor Tensor::triu(int64_t diagonal, Location at) const { return topcell::triu({*this, at}, diagonal); }
Tensor Tensor::to(DType dtype, Location at) const { return topcell::to({*this, at}, dtype); }
Tensor Tensor::clone(Location at) const { return topcell::clone({*this, at}); }
Tensor Tensor::contiguous(Location at) const { return topcell::contiguous({*this, at}); }
Tensor Tensor::detach(Location at) const { return topcell::detach({*this, at}); }

}  // namespace topcell

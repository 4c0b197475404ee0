#pragma once

/// \file
/// Tensors, lists of them, and parameters.

#include <topcell/detail/body.h>
#include <topcell/error.h>
#include <topcell/ints.h>
#include <topcell/scalar.h>

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace topcell {

class Index;
class Integer;
class Operand;
class Sizes;
class Tensors;
struct SortOptions;
struct TopkOptions;
struct ValuesAndIndices;
struct VarianceOptions;
template <Element T>
class WriteAccess;

/// Specialise it for a host's tensor type, which then passes for a `Tensor`; see `adapter.h`.
template <class Host>
struct Adapter;

namespace detail {

/// A type only if `Host` has an `Adapter`. A concept would remember a "no" from before the specialisation.
template <class Host>
using HostsTensor = decltype(Adapter<Host>::to_tensor(std::declval<const Host&>()));

}  // namespace detail

/// A location in the caller's source. It appears in messages and is never part of the node check.
struct Location {
  const char* file = "";  ///< Empty if the location is not known.
  int line = 0;           ///< From 1.

#ifndef TOPCELL_OWN_SOURCE
  /// As a default argument: the caller's location.
  static constexpr Location here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
#else
  // A line of the library would tell its user nothing.
  static constexpr Location here() { return {}; }
#endif
};

/// A handle to strided elements. A copy shares their storage and its identity, and `const` is shallow.
class Tensor {
 public:
  /// No tensor: what an optional argument is when it is left out.
  Tensor() = default;
  /// Another handle to the same tensor.
  Tensor(const Tensor& other) noexcept : body_(other.body_) {
    if (!body_) return;
    if (detail::returning_threads.load(std::memory_order_relaxed) != 0) [[unlikely]]
      body_ = detail::copied_handle(body_);
    body_->references.fetch_add(1, std::memory_order_relaxed);
  }
  /// Leaves `other` undefined.
  Tensor(Tensor&& other) noexcept : body_(std::exchange(other.body_, nullptr)) {}
  /// The tensor behind a host's.
  template <class Host, class = detail::HostsTensor<Host>>
    requires(!std::derived_from<Host, Tensor>)
  Tensor(const Host& host) : Tensor(Adapter<Host>::to_tensor(host)) {}
  /// Rebinds this handle, and writes no element.
  Tensor& operator=(Tensor other) & noexcept {
    std::swap(body_, other.body_);
    return *this;
  }
  ~Tensor() {
    if (body_) detail::release(body_);
  }

  /// Whether it is a tensor at all.
  bool defined() const { return body_ != nullptr; }
  /// Equal for copies of one handle, and for no other two tensors of a process.
  uint64_t id() const { return body().id; }
  /// Of the elements.
  DType dtype() const { return body().dtype; }
  /// The number of dimensions.
  int rank() const { return body().rank; }
  /// The size of a dimension; a negative one counts from the end.
  int64_t size(int64_t dim) const;
  /// The size of each dimension.
  Ints shape() const;
  /// The number of elements.
  int64_t numel() const;
  /// The distance between neighbours along each dimension, in elements.
  Ints strides() const;
  /// Whether the elements are dense and row-major.
  bool is_contiguous() const;

  /// The only element, converted. A complex one needs a `std::complex`.
  template <class T>
  T item(Location at = Location::here()) const {
    if constexpr (detail::ComplexNumber<T>) {
      return *only_element(dtype_of<T>, at).template data<T>();
    } else {
      return only_element(at).as<T>();
    }
  }
  /// The first element; `strides` leads to the others. Throws for another dtype.
  template <Element T>
  const T* data() const {
    return static_cast<const T*>(elements(dtype_of<T>));
  }
  /// The elements in row-major order, converted.
  template <Element T>
  std::vector<T> to_vector(Location at = Location::here()) const {
    const Tensor dense = dense_copy(dtype_of<T>, at);
    const T* first = dense.data<T>();
    return std::vector<T>(first, first + dense.numel());
  }

  /// Overwrites the elements with `source`, broadcast and converted. No tape records a write.
  void copy_from(Operand source) const;
  /// Mutable access to the elements of a contiguous tensor, for a scope. A gradient that needs them fails meanwhile.
  template <Element T>
  WriteAccess<T> write() const {
    return WriteAccess<T>(target_of_write(dtype_of<T>));
  }
  /// Tells tapes, jitted functions and models that the elements were changed behind the library's back.
  void mark_written() const noexcept {
    if (body_) body_->owner->version += detail::one_write;
  }

  /// Whether `parameter` made it, frozen or not.
  bool is_parameter() const { return body().role >= detail::Role::frozen; }
  /// Whether it is a parameter that is not frozen.
  bool is_trainable() const;
  /// Freezes or thaws a parameter. Each use counts as the parameter was at that use.
  void set_trainable(bool trainable) const;
  /// What messages call a parameter or a buffer; empty for other tensors.
  std::string_view name() const;
  /// Renames a parameter or a buffer.
  void set_name(std::string_view name) const;
  /// Converts a parameter or a buffer, for every handle to it.
  void set_dtype(DType dtype) const;

  /// NumPy's indexing; see `ops/indexing.h`.
  template <class... More>
  Tensor operator()(const Index& first, const More&... more) const;
  /// The same for one entry. It gives a value, so `x[0] = y` does not compile: `index_put` writes.
  Tensor operator[](const Index& entry) const;

  ///@{
  /// The elementwise ops of the same names, for chaining: `x.exp()` is `exp(x)`.
  Tensor abs(Location at = Location::here()) const;
  Tensor neg(Location at = Location::here()) const;
  Tensor sign(Location at = Location::here()) const;
  Tensor square(Location at = Location::here()) const;
  Tensor reciprocal(Location at = Location::here()) const;
  Tensor sqrt(Location at = Location::here()) const;
  Tensor rsqrt(Location at = Location::here()) const;
  Tensor exp(Location at = Location::here()) const;
  Tensor expm1(Location at = Location::here()) const;
  Tensor log(Location at = Location::here()) const;
  Tensor log1p(Location at = Location::here()) const;
  Tensor log2(Location at = Location::here()) const;
  Tensor log10(Location at = Location::here()) const;
  Tensor erf(Location at = Location::here()) const;
  Tensor sin(Location at = Location::here()) const;
  Tensor cos(Location at = Location::here()) const;
  Tensor tan(Location at = Location::here()) const;
  Tensor tanh(Location at = Location::here()) const;
  Tensor sigmoid(Location at = Location::here()) const;
  Tensor relu(Location at = Location::here()) const;
  Tensor floor(Location at = Location::here()) const;
  Tensor ceil(Location at = Location::here()) const;
  Tensor round(Location at = Location::here()) const;
  Tensor isnan(Location at = Location::here()) const;
  Tensor isinf(Location at = Location::here()) const;
  Tensor isfinite(Location at = Location::here()) const;
  Tensor logical_not(Location at = Location::here()) const;
  Tensor add(Operand other) const;
  Tensor sub(Operand other) const;
  Tensor mul(Operand other) const;
  Tensor div(Operand other) const;
  Tensor pow(Operand other) const;
  Tensor maximum(Operand other) const;
  Tensor minimum(Operand other) const;
  Tensor eq(Operand other) const;
  Tensor ne(Operand other) const;
  Tensor lt(Operand other) const;
  Tensor le(Operand other) const;
  Tensor gt(Operand other) const;
  Tensor ge(Operand other) const;
  Tensor clamp(Operand min) const;
  Tensor clamp(const std::optional<Operand>& min, const std::optional<Operand>& max,
               Location at = Location::here()) const;
  Tensor masked_fill(const Tensor& mask, Operand value) const;
  ///@}

  ///@{
  /// The same for products, reductions and order.
  Tensor matmul(const Tensor& other, Location at = Location::here()) const;
  Tensor dot(const Tensor& other, Location at = Location::here()) const;
  Tensor sum(const Ints& dims = {}, bool keepdim = false, Location at = Location::here()) const;
  Tensor mean(const Ints& dims = {}, bool keepdim = false, Location at = Location::here()) const;
  Tensor prod(const Ints& dims = {}, bool keepdim = false, Location at = Location::here()) const;
  Tensor amax(const Ints& dims = {}, bool keepdim = false, Location at = Location::here()) const;
  Tensor amin(const Ints& dims = {}, bool keepdim = false, Location at = Location::here()) const;
  Tensor all(const Ints& dims = {}, bool keepdim = false, Location at = Location::here()) const;
  Tensor any(const Ints& dims = {}, bool keepdim = false, Location at = Location::here()) const;
  Tensor logsumexp(const Ints& dims = {}, bool keepdim = false, Location at = Location::here()) const;
  Tensor var(const Ints& dims = {}, Location at = Location::here()) const;
  Tensor var(const Ints& dims, VarianceOptions options, Location at = Location::here()) const;
  Tensor stddev(const Ints& dims = {}, Location at = Location::here()) const;
  Tensor stddev(const Ints& dims, VarianceOptions options, Location at = Location::here()) const;
  Tensor cumsum(int64_t dim, Location at = Location::here()) const;
  Tensor softmax(int64_t dim, Location at = Location::here()) const;
  Tensor log_softmax(int64_t dim, Location at = Location::here()) const;
  Tensor max(Location at = Location::here()) const;
  ValuesAndIndices max(detail::AnyInt dim, bool keepdim = false, Location at = Location::here()) const;
  Tensor min(Location at = Location::here()) const;
  ValuesAndIndices min(detail::AnyInt dim, bool keepdim = false, Location at = Location::here()) const;
  Tensor argmax(std::optional<int64_t> dim = {}, bool keepdim = false, Location at = Location::here()) const;
  Tensor argmin(std::optional<int64_t> dim = {}, bool keepdim = false, Location at = Location::here()) const;
  ValuesAndIndices sort(int64_t dim = -1, Location at = Location::here()) const;
  ValuesAndIndices sort(int64_t dim, SortOptions options, Location at = Location::here()) const;
  Tensor argsort(int64_t dim = -1, Location at = Location::here()) const;
  Tensor argsort(int64_t dim, SortOptions options, Location at = Location::here()) const;
  ValuesAndIndices topk(Integer k, int64_t dim = -1, Location at = Location::here()) const;
  ValuesAndIndices topk(Integer k, int64_t dim, TopkOptions options, Location at = Location::here()) const;
  ///@}

  ///@{
  /// The same for views, parts and copies.
  Tensor reshape(const Sizes& shape, Location at = Location::here()) const;
  Tensor expand(const Sizes& shape, Location at = Location::here()) const;
  Tensor transpose(int64_t dim0 = -2, int64_t dim1 = -1, Location at = Location::here()) const;
  Tensor permute(const Ints& dims, Location at = Location::here()) const;
  Tensor flatten(int64_t start_dim = 0, int64_t end_dim = -1, Location at = Location::here()) const;
  Tensor unflatten(int64_t dim, const Sizes& sizes, Location at = Location::here()) const;
  Tensor squeeze(Location at = Location::here()) const;
  Tensor squeeze(const Ints& dims, Location at = Location::here()) const;
  Tensor unsqueeze(int64_t dim, Location at = Location::here()) const;
  Tensor narrow(int64_t dim, Integer start, Integer length, Location at = Location::here()) const;
  Tensor select(int64_t dim, Integer index, Location at = Location::here()) const;
  Tensors split(const Sizes& sizes, int64_t dim = 0, Location at = Location::here()) const;
  template <detail::WholeNumber T>
  Tensors split(T size, int64_t dim = 0, Location at = Location::here()) const;
  Tensors chunk(int64_t chunks, int64_t dim = 0, Location at = Location::here()) const;
  template <size_t count>
  auto chunk(int64_t dim = 0, Location at = Location::here()) const;
  Tensors unbind(int64_t dim = 0, Location at = Location::here()) const;
  Tensor gather(int64_t dim, const Tensor& index, Location at = Location::here()) const;
  Tensor index_select(int64_t dim, const Tensor& index, Location at = Location::here()) const;
  Tensor flip(const Ints& dims, Location at = Location::here()) const;
  Tensor tile(const Sizes& dims, Location at = Location::here()) const;
  Tensor tril(int64_t diagonal = 0, Location at = Location::here()) const;
  Tensor triu(int64_t diagonal = 0, Location at = Location::here()) const;
  Tensor to(DType dtype, Location at = Location::here()) const;
  Tensor clone(Location at = Location::here()) const;
  Tensor contiguous(Location at = Location::here()) const;
  Tensor detach(Location at = Location::here()) const;
  ///@}

  /// \private Takes over one reference.
  explicit Tensor(detail::Body& body) noexcept : body_(&body) {}
  /// \private
  detail::Body& body() const {
    if (!body_) throw_undefined();
    return *body_;
  }

 private:
  [[noreturn]] static void throw_undefined();
  Scalar only_element(Location at) const;
  Tensor only_element(DType dtype, Location at) const;
  const void* elements(DType wanted) const;
  const Tensor& target_of_write(DType dtype) const;
  Tensor dense_copy(DType dtype, Location at) const;

  detail::Body* body_ = nullptr;
};

/// The elements of a tensor, while they are being written.
template <Element T>
class WriteAccess {
 public:
  WriteAccess(const WriteAccess&) = delete;
  WriteAccess& operator=(const WriteAccess&) = delete;
  ~WriteAccess() { version_ += detail::one_write - 1; }

  ///@{
  /// As in `std::span`.
  T* data() const { return data_; }
  size_t size() const { return tensor_.body().numel; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size(); }
  T& operator[](size_t i) const { return data_[i]; }
  ///@}

 private:
  friend Tensor;
  explicit WriteAccess(Tensor tensor)
      : tensor_(std::move(tensor)),
        version_(tensor_.body().owner->version),
        data_(static_cast<T*>(tensor_.body().data)) {
    ++version_;
  }

  Tensor tensor_;
  std::atomic<uint64_t>& version_;
  T* data_;
};

/// A list of tensors: one, braces or a range. It indexes by value, so `list[0] = y` does not compile.
class Tensors {
 public:
  ///@{
  /// As in `std::vector`.
  using value_type = Tensor;
  using const_iterator = const Tensor*;
  ///@}

  Tensors() = default;
  /// A list of one.
  Tensors(Tensor one) { items_.push_back(std::move(one)); }
  /// A list of one of a host's.
  template <class Host, class = detail::HostsTensor<Host>>
  Tensors(const Host& one) : Tensors(Tensor(one)) {}
  /// From braces.
  Tensors(std::initializer_list<Tensor> tensors) : items_(tensors) {}
  /// From a range of tensors.
  template <class Range>
    requires std::same_as<detail::ElementOf<Range>, Tensor>
  Tensors(const Range& tensors) {
    for (const Tensor& tensor : tensors) push_back(tensor);
  }
  /// From a range of a host's.
  template <class Range, class = detail::HostsTensor<detail::ElementOf<Range>>>
    requires(!std::same_as<detail::ElementOf<Range>, Range>)
  Tensors(const Range& hosts) {
    for (const auto& host : hosts) push_back(host);
  }
  /// \private
  explicit Tensors(detail::PoolVector<Tensor>&& tensors) : items_(std::move(tensors)) {}

  ///@{
  /// As in `std::vector`, but an index is checked and gives a handle.
  size_t size() const { return items_.size(); }
  bool empty() const { return items_.empty(); }
  const Tensor* begin() const { return items_.data(); }
  const Tensor* end() const { return begin() + size(); }
  Tensor operator[](size_t i) const;
  void push_back(Tensor tensor) { items_.push_back(std::move(tensor)); }
  ///@}

 private:
  detail::PoolVector<Tensor> items_;
};

/// The tensors of all the lists, in order.
Tensors join(std::initializer_list<Tensors> lists);
/// The same for lists given one by one.
template <std::convertible_to<Tensors>... More>
Tensors join(const Tensors& first, const Tensors& second, const More&... more) {
  return join({first, second, more...});
}

/// A trainable tensor with an identity of its own, on the storage of `value`.
Tensor parameter(const Tensor& value, std::string_view name = {});
/// The same for state that is written and never trained, such as running statistics.
Tensor buffer(const Tensor& value, std::string_view name = {});

/// Prints as NumPy does, leaving out the middle of a large tensor. No newline follows.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace topcell

#include <topcell/operands.h>

#pragma once

#include <topcell/dtype.h>
#include <topcell/ints.h>

#include <string>
#include <vector>

namespace topcell {

/// In a shape: a size that may differ from step to step.
inline constexpr int64_t unknown = -1;
/// As a shape's only entry: any rank.
inline constexpr int64_t unknown_rank = -2;

/// What is known of a tensor without its elements.
struct Abstract {
  DType dtype = float32;
  Ints shape = {};

  bool operator==(const Abstract&) const = default;
};

std::ostream& operator<<(std::ostream& out, const Abstract& abstract);

struct SymbolOptions {
  int64_t min = 0;
  int64_t max = INT64_MAX;
  /// The size is `remainder` more than a multiple of `divisor`.
  int64_t divisor = 1;
  int64_t remainder = 0;
};

/// An unknown size with rules. Within a declaration, the dimensions that have one symbol, or one name, are equal.
class Symbol {
 public:
  explicit Symbol(SymbolOptions options = {});
  explicit Symbol(std::string_view name, SymbolOptions options = {});

  /// An unnamed symbol makes up a name of its own.
  const std::string& name() const { return name_; }
  const SymbolOptions& options() const { return options_; }

 private:
  std::string name_;
  SymbolOptions options_;
};

/// A declared argument: its dtype and, for each dimension, a size, `unknown` or a `Symbol`.
class Spec {
 public:
  struct Dim {
    template <detail::WholeNumber T>
    Dim(T size) : size(static_cast<int64_t>(size)) {}
    Dim(const Symbol& symbol) : size(unknown), symbol(symbol.name()), options(symbol.options()) {}

    int64_t size;
    std::string symbol;  // empty unless it is a `Symbol`
    SymbolOptions options;
  };

  Spec(DType dtype, std::initializer_list<Dim> dims);
  Spec(DType dtype, std::vector<Dim> dims);
  /// `shape` may be `unknown_rank`.
  Spec(DType dtype, const Ints& shape);

  DType dtype() const { return dtype_; }
  const std::vector<Dim>& dims() const { return dims_; }
  bool has_rank() const { return dims_.size() != 1 || dims_[0].size != unknown_rank; }
  Abstract abstract() const;

 private:
  void check() const;

  DType dtype_;
  std::vector<Dim> dims_;
};

std::ostream& operator<<(std::ostream& out, const Spec& spec);

}  // namespace topcell

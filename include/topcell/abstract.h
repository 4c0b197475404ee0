#pragma once

/// \file
/// Shapes with unknown sizes, and declared inputs.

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
  DType dtype = float32;  ///< Of the elements.
  Ints shape = {};        ///< Sizes and `unknown`, or `unknown_rank` alone.

  /// Whether both say the same.
  bool operator==(const Abstract&) const = default;
};

/// Such as `float32[-1, 784]`.
std::ostream& operator<<(std::ostream& out, const Abstract& abstract);

/// The rules of a `Symbol`.
struct SymbolOptions {
  /// The least size.
  int64_t min = 0;
  /// The greatest size.
  int64_t max = INT64_MAX;
  /// The size is `remainder` more than a multiple of `divisor`.
  int64_t divisor = 1;
  /// Less than `divisor`.
  int64_t remainder = 0;
};

/// An unknown size with rules. Within a declaration, the dimensions that have one symbol, or one name, are equal.
class Symbol {
 public:
  /// One that is equal only to its own copies.
  explicit Symbol(SymbolOptions options = {});
  /// One that is equal to all of this name.
  explicit Symbol(std::string_view name, SymbolOptions options = {});

  /// An unnamed symbol makes up a name of its own.
  const std::string& name() const { return name_; }
  /// Its rules.
  const SymbolOptions& options() const { return options_; }

 private:
  std::string name_;
  SymbolOptions options_;
};

/// A declared argument: its dtype and, for each dimension, a size, `unknown` or a `Symbol`.
class Spec {
 public:
  /// One dimension.
  struct Dim {
    /// A size, or `unknown`.
    template <detail::WholeNumber T>
    Dim(T size) : size(static_cast<int64_t>(size)) {}
    /// A size with rules.
    Dim(const Symbol& symbol) : size(unknown), symbol(symbol.name()), options(symbol.options()) {}

    int64_t size;           ///< `unknown` for a symbol.
    std::string symbol;     ///< The symbol's name, or empty.
    SymbolOptions options;  ///< The symbol's rules.
  };

  /// From braces: `Spec(float32, {unknown, 784})`.
  Spec(DType dtype, std::initializer_list<Dim> dims);
  /// From a list that was built up.
  Spec(DType dtype, std::vector<Dim> dims);
  /// `shape` may be `unknown_rank`.
  Spec(DType dtype, const Ints& shape);

  /// Of the elements.
  DType dtype() const { return dtype_; }
  /// One for each dimension.
  const std::vector<Dim>& dims() const { return dims_; }
  /// False if any rank will do.
  bool has_rank() const { return dims_.size() != 1 || dims_[0].size != unknown_rank; }
  /// The same without its symbols.
  Abstract abstract() const;

 private:
  void check() const;

  DType dtype_;
  std::vector<Dim> dims_;
};

/// The dtype and the dimensions, with the names of symbols.
std::ostream& operator<<(std::ostream& out, const Spec& spec);

}  // namespace topcell

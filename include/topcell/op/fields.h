#pragma once

/// \file
/// The names of an op's attributes.

#include <topcell/op/shape.h>

#include <array>

namespace topcell::op {

/// Collects the names of an op's data members, for messages and for the text form.
class Fields {
 public:
  /// \cond
  enum class Kind : uint8_t { flag, integer, long_integer, real, dtype, dims, list };
  struct Field {
    std::string_view name;
    Kind kind;
    void* address;
    size_t count;
  };
  std::span<const Field> all() const { return fields_; }
  /// \endcond

  ///@{
  /// Names one member.
  Fields& operator()(std::string_view name, bool& flag) { return add({name, Kind::flag, &flag, 1}); }
  Fields& operator()(std::string_view name, int& integer) { return add({name, Kind::integer, &integer, 1}); }
  Fields& operator()(std::string_view name, int64_t& integer) { return add({name, Kind::long_integer, &integer, 1}); }
  Fields& operator()(std::string_view name, double& real) { return add({name, Kind::real, &real, 1}); }
  Fields& operator()(std::string_view name, DType& dtype) { return add({name, Kind::dtype, &dtype, 1}); }
  Fields& operator()(std::string_view name, DimSet& dims) { return add({name, Kind::dims, &dims, 1}); }
  template <size_t N>
  Fields& operator()(std::string_view name, std::array<int, N>& list) {
    return add({name, Kind::list, list.data(), N});
  }
  ///@}

 private:
  Fields& add(Field field);

  std::vector<Field> fields_;
};

}  // namespace topcell::op

#pragma once

#include "interop/c/boundary.h"
#include "runtime/dispatch/op_table.h"

namespace topcell::c {

/// Puts positional and named arguments into the order of `names`, which are the entry's parameters.
detail::PoolVector<Argument> bind_arguments(const OpEntry& entry, std::span<const std::string_view> names,
                                            const topcell_argument* arguments, size_t count);

/// The options of a cell or an optimizer, read as an op's arguments are.
class NamedOptions {
 public:
  NamedOptions(const char* owner, std::string_view names, const topcell_argument* options, size_t count)
      : entry_{owner, names, nullptr}, values_(bind_arguments(entry_, entry_.parameter_names(), options, count)) {}

  /// Overwrites each of `fields`, in the order of the names, whose option was given.
  template <class... Fields>
  void read(Fields&... fields) const {
    size_t i = 0;
    (read_one(Arguments(entry_, values_), i++, fields), ...);
  }

 private:
  static void read_one(const Arguments& given, size_t i, bool& field) { field = given.flag(i, field); }
  static void read_one(const Arguments& given, size_t i, int64_t& field) { field = given.integer(i, field); }
  static void read_one(const Arguments& given, size_t i, double& field) { field = given.real(i, field); }

  OpEntry entry_;
  detail::PoolVector<Argument> values_;
};

}  // namespace topcell::c

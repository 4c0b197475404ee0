#include <topcell/op/call.h>
#include <topcell/topcell.h>

#include <algorithm>
#include <array>
#include <ostream>

namespace topcell {
namespace {

constexpr std::array<std::string_view, 8> names{"bool",    "uint8",    "int32",   "int64",
                                                "float16", "bfloat16", "float32", "float64"};

}  // namespace

std::string_view version() { return TOPCELL_VERSION; }

std::string_view name_of(DType dtype) { return names.at(static_cast<size_t>(dtype)); }

DType dtype_named(std::string_view name) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) {
    op::fail("unknown dtype '{}'; there are bool, uint8, int32, int64, float16, bfloat16, float32 and float64", name);
  }
  return static_cast<DType>(found - names.begin());
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

DType promote_types(DType a, DType b) {
  const auto [narrow, wide] = std::minmax(a, b);
  return narrow == float16 && wide == bfloat16 ? float32 : wide;
}

}  // namespace topcell

#include <topcell/op/call.h>
#include <topcell/topcell.h>

#include <ostream>
#include <string>
#include <utility>

namespace topcell {

std::string_view version() { return TOPCELL_VERSION; }

std::string_view name_of(DType dtype) {
  if (static_cast<int>(dtype) >= detail::dtype_count) op::fail("{} is no dtype", static_cast<int>(dtype));
  return detail::traits_of(dtype).name;
}

DType dtype_named(std::string_view name) {
  for (int i = 0; i < detail::dtype_count; ++i) {
    if (detail::dtype_traits[i].name == name) return static_cast<DType>(i);
  }
  std::string all;
  for (const detail::DTypeTraits& traits : detail::dtype_traits)
    all.append(all.empty() ? "" : ", ").append(traits.name);
  op::fail("unknown dtype '{}'; there are {}", name, all);
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  const auto standing = [](DType dtype) { return std::pair(detail::kind_of(dtype), item_size(dtype)); };
  // Of two dtypes of one kind and size, neither holds the other: they are the two halves, or `int8` and `uint8`.
  if (standing(a) == standing(b)) return is_floating(a) ? float32 : int16;
  if (standing(a) > standing(b)) std::swap(a, b);
  return a == float64 ? complex128 : b;
}

}  // namespace topcell

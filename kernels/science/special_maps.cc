// The special functions as elementwise kernels. Both dtypes are worked out in `double`.

#include <cmath>
#include <span>

#include "kernels/layout/map_table.h"
#include "kernels/science/special_functions.h"

namespace topcell::kernels {
namespace {

double apply_special(double (*function)(double), double x, const auto& /*operand*/) { return function(x); }

// A stored graph can give any number as the order.
double apply_special(double (*function)(double, int), double x, const auto& operand) {
  const double order = operand(1);
  return order >= 0 && order <= special::highest_order ? function(x, static_cast<int>(order)) : NAN;
}

template <class T, auto function>
void special_loop(void* out, const void* const* inputs, unsigned repeated, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const auto operand = [&](int k) { return static_cast<const T*>(inputs[k])[repeated >> k & 1 ? 0 : i]; };
    static_cast<T*>(out)[i] = static_cast<T>(apply_special(function, operand(0), operand));
  }
}

template <auto function>
constexpr MapRow special_row(std::string_view name) {
  MapRow row{name, {}};
  row.loops[static_cast<int>(float32)] = special_loop<float, function>;
  row.loops[static_cast<int>(float64)] = special_loop<double, function>;
  return row;
}

double complementary_erf(double x) { return std::erfc(x); }

constexpr MapRow special_rows[] = {
    {},
    special_row<special::lgamma>("lgamma"),
    special_row<special::digamma>("polygamma"),
    special_row<complementary_erf>("erfc"),
    special_row<special::erfinv>("erfinv"),
    special_row<special::ndtr>("ndtr"),
    special_row<special::log_ndtr>("log_ndtr"),
    special_row<special::ndtri>("ndtri"),
    special_row<special::erfcx>("erfcx_derivative"),
    special_row<special::i0>("i0_derivative"),
    special_row<special::i0e>("i0e_derivative"),
    special_row<special::i1e>("i1e_derivative"),
    special_row<special::sinc>("sinc_derivative"),
};

}  // namespace

std::span<const MapRow> special_map_rows() { return special_rows; }

}  // namespace topcell::kernels

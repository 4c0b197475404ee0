#include "kernels/layout/convert.h"

#include <cmath>
#include <limits>

#include "kernels/layout/complex.h"
#include "kernels/layout/half.h"

namespace topcell::kernels {
namespace {

template <class T>
int64_t saturate(T x) {
  using Limits = std::numeric_limits<int64_t>;
  if (x > T(-0x1p63) && x < T(0x1p63)) return static_cast<int64_t>(x);
  if (std::isnan(x)) return 0;
  return x < 0 ? Limits::min() : Limits::max();
}

// As in PyTorch, a 16-bit float is reached through float32, and a complex number loses its imaginary part.
template <class To, class From>
To convert(From x) {
  if constexpr (Half<From>) {
    return convert<To>(x.value());
  } else if constexpr (detail::ComplexNumber<From> && std::is_same_v<To, bool>) {
    return x != From();
  } else if constexpr (detail::ComplexNumber<From> && !detail::ComplexNumber<To>) {
    return convert<To>(x.real());
  } else if constexpr (Half<To>) {
    return To(static_cast<float>(x));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    return static_cast<To>(saturate(x));
  } else {
    return static_cast<To>(x);
  }
}

// A fixed count and no overlap let the compiler vectorise at -O2.
template <int count, class To, class From>
void convert_block(To* __restrict out, const From* __restrict in) {
  for (int i = 0; i < count; ++i) out[i] = convert<To>(in[i]);
}

template <class To, class From>
void convert_loop(void* to, const void* const* inputs, unsigned repeated, int64_t count) {
  constexpr int block = 16;
  auto* out = static_cast<To*>(to);
  const auto* in = static_cast<const From*>(inputs[0]);
  int64_t i = 0;
  if constexpr ((std::is_floating_point_v<To> && !detail::ComplexNumber<From>) ||
                (Half<To> && std::is_same_v<From, float>)) {
    // Compilers do not vectorise loads of bool.
    using Stored = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
    for (; !repeated && i + block <= count; i += block) {
      convert_block<block>(out + i, reinterpret_cast<const Stored*>(in) + i);
    }
  }
  for (; i < count; ++i) out[i] = convert<To>(in[repeated ? 0 : i]);
}

template <class Body>
MapLoop with_stored_type(DType dtype, Body body) {
  if (dtype == float16) return body.template operator()<Float16>();
  if (dtype == bfloat16) return body.template operator()<Bfloat16>();
  if (dtype == int8) return body.template operator()<int8_t>();
  if (dtype == int16) return body.template operator()<int16_t>();
  return with_type_or_complex(dtype, body);
}

}  // namespace

MapLoop conversion_loop(DType to, DType from) {
  return with_stored_type(to, [&]<class To>() {
    return with_stored_type(from, []<class From>() -> MapLoop {
      if constexpr (!std::is_same_v<To, From>) return convert_loop<To, From>;
      return nullptr;
    });
  });
}

}  // namespace topcell::kernels

#include "kernels/families/scatter.h"

#include <cmath>

#include "kernels/families/wrapping.h"

namespace topcell::kernels {

void scatter_extremes(DType dtype, bool largest, void* out, const void* in, Positions index) {
  with_type(dtype, [&]<class T>() {
    const T* source = static_cast<const T*>(in);
    for (const int64_t position : index) {
      T& best = static_cast<T*>(out)[position];
      const T x = *source++;
      best = (largest ? x > best : x < best) || std::isnan(x) ? x : best;
    }
  });
}

void scatter_recurrence(DType dtype, bool from_end, void* state, void* before, const void* a, const void* b,
                        Positions index) {
  with_type(dtype, [&]<class T>() {
    const auto *factors = static_cast<const T*>(a), *terms = static_cast<const T*>(b);
    for (int64_t step = 0, count = std::ssize(index); step < count; ++step) {
      const int64_t i = from_end ? count - 1 - step : step;
      T& y = static_cast<T*>(state)[index[i]];
      static_cast<T*>(before)[i] = y;
      y = static_cast<T>(wrapping(factors[i]) * wrapping(y) + wrapping(terms[i]));
    }
  });
}

}  // namespace topcell::kernels

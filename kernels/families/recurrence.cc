#include "kernels/families/recurrence.h"

#include "kernels/families/lines.h"
#include "kernels/families/wrapping.h"
#include "kernels/layout/complex.h"

namespace topcell::kernels {

void recurrence(bool from_end, void* out, double first, const void* a, const void* b, Lines lines) {
  const int64_t step = from_end ? -lines.inner : lines.inner;
  with_type_or_complex(lines.dtype, [&]<class T>() {
    auto* y = static_cast<T*>(out);
    const auto *factors = static_cast<const T*>(a), *terms = static_cast<const T*>(b);
    for_line_blocks(lines, 1.5, [&](LineBlock block) {
      for (int64_t outer = block.outer_begin; outer < block.outer_end; ++outer) {
        int64_t at = (outer * lines.length + (from_end ? lines.length - 1 : 0)) * lines.inner + block.inner_begin;
        for (int64_t j = at; j < at + block.width; ++j) y[j] = static_cast<T>(first);
        for (int64_t i = 1; i < lines.length; ++i, at += step) {
          for (int64_t j = at; j < at + block.width; ++j)
            y[j + step] = static_cast<T>(wrapping(factors[j]) * wrapping(y[j]) + wrapping(terms[j]));
        }
      }
    });
  });
}

}  // namespace topcell::kernels

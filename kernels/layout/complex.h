#pragma once

#include <complex>

#include "kernels/layout/view.h"

namespace topcell::kernels {

/// Calls `body.operator()<T>()` with `std::complex<float>` or `std::complex<double>`.
template <class Body>
decltype(auto) with_complex_type(DType dtype, Body&& body) {
  return dtype == complex64 ? body.template operator()<std::complex<float>>()
                            : body.template operator()<std::complex<double>>();
}

/// The same for every dtype that is computed as itself.
template <class Body>
decltype(auto) with_type_or_complex(DType dtype, Body&& body) {
  return is_complex(dtype) ? with_complex_type(dtype, body) : with_type(dtype, body);
}

}  // namespace topcell::kernels

#pragma once

#include <topcell/dtype.h>

#include <cstdint>

namespace topcell::kernels {

/// Strided memory. Strides count elements; in an input they may be 0 or negative.
struct View {
  void* data;
  DType dtype;
  int rank;
  const int64_t* sizes;
  const int64_t* strides;

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
};

/// Calls `body.operator()<T>()` with `float` or `double`.
template <class Body>
decltype(auto) with_float_type(DType dtype, Body&& body) {
  return dtype == float32 ? body.template operator()<float>() : body.template operator()<double>();
}

/// The same for every dtype that is neither complex nor computed as another.
template <class Body>
decltype(auto) with_type(DType dtype, Body&& body) {
  switch (dtype) {
    case boolean: return body.template operator()<bool>();
    case uint8: return body.template operator()<uint8_t>();
    case int32: return body.template operator()<int32_t>();
    case int64: return body.template operator()<int64_t>();
    default: return with_float_type(dtype, body);
  }
}

}  // namespace topcell::kernels

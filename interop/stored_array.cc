#include "interop/stored_array.h"

#include <topcell/op/call.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

#include <topcell/detail/messages.h>
#include "kernels/layout/copy.h"
#include "runtime/io/limits.h"
#include "runtime/tensor/storage.h"

namespace topcell::formats {
namespace {

static_assert(std::endian::native == std::endian::little);

/// From the last element down, so that none is overwritten before it is read.
template <class Stored, class Held, auto decode = std::identity()>
bool convert_in_place(char* elements, int64_t count) {
  for (int64_t i = count; i-- > 0;) {
    Stored stored;
    std::memcpy(&stored, elements + i * sizeof(Stored), sizeof(Stored));
    if constexpr (std::is_same_v<Stored, uint64_t>) {
      if (stored > INT64_MAX) return false;
    }
    const auto held = static_cast<Held>(+decode(stored));
    std::memcpy(elements + i * sizeof(Held), &held, sizeof(Held));
  }
  return true;
}

/// This float of 8 bits is the upper half of a `float16`.
uint16_t half_of_e5m2(uint8_t bits) { return bits << 8; }

/// It has a bias of 7 where `float16` has 15, no infinity, and one NaN of each sign.
uint16_t half_of_e4m3(uint8_t bits) {
  constexpr uint16_t subnormals[] = {0, 0x1800, 0x1c00, 0x1e00, 0x2000, 0x2100, 0x2200, 0x2300};  // 0 to 7 times 2⁻⁹
  const int sign = bits >> 7 << 15, magnitude = bits & 0x7f;
  if (magnitude == 0x7f) return sign | 0x7e00;
  return sign | (magnitude < 8 ? subnormals[magnitude] : (magnitude << 7) + (8 << 10));
}

// A dtype's first row stores it as it is.
constexpr StoredType stored_types[] = {
    {"BOOL", "b1", 1, boolean, convert_in_place<uint8_t, bool>},
    {"U8", "u1", 1, uint8},
    {"I32", "i4", 4, int32},
    {"I64", "i8", 8, int64},
    {"F16", "f2", 2, float16},
    {"BF16", "V2", 2, bfloat16},
    {"F32", "f4", 4, float32},
    {"F64", "f8", 8, float64},
    {"I8", "i1", 1, int8},
    {"I16", "i2", 2, int16},
    {"C64", "c8", 8, complex64},
    {"C128", "c16", 16, complex128},
    {"U16", "u2", 2, int32, convert_in_place<uint16_t, int32_t>},
    {"U32", "u4", 4, int64, convert_in_place<uint32_t, int64_t>},
    {"U64", "u8", 8, int64, convert_in_place<uint64_t, int64_t>},
    {"F8_E4M3", "", 1, float16, convert_in_place<uint8_t, uint16_t, half_of_e4m3>},
    {"F8_E5M2", "", 1, float16, convert_in_place<uint8_t, uint16_t, half_of_e5m2>},
};

/// Visits small views that cover `tensor` in row-major order.
void for_each_block(const Tensor& tensor, const std::function<void(const Tensor&)>& visit) {
  if (tensor.numel() <= 1 << 18) return visit(tensor);
  int dim = 0;
  while (tensor.size(dim) == 1) ++dim;
  Layout front(tensor.body()), back = front;
  front.sizes[dim] /= 2;
  back.sizes[dim] -= front.sizes[dim];
  back.offset = front.sizes[dim] * front.strides[dim];
  for_each_block(view(tensor, front), visit);
  for_each_block(view(tensor, back), visit);
}

Tensor with_dims_reversed(const Tensor& tensor) {
  Layout layout(tensor.body());
  std::reverse(layout.sizes, layout.sizes + layout.rank);
  std::reverse(layout.strides, layout.strides + layout.rank);
  return view(tensor, layout);
}

}  // namespace

const StoredType* stored_type(std::string_view StoredType::* format, std::string_view name) {
  const StoredType* type = std::ranges::find(stored_types, name, format);
  return name.empty() || type == std::end(stored_types) ? nullptr : type;
}

const StoredType& stored_type(DType dtype) { return *std::ranges::find(stored_types, dtype, &StoredType::dtype); }

int64_t StoredArray::byte_count(std::string_view subject) const {
  if (shape.size() > max_rank) refuse(subject, "has rank {}, but the limit is {}", shape.size(), max_rank);
  double span = 1;  // as strides need it, where a size of 0 counts as 1
  for (const int64_t size : shape) span *= std::max(static_cast<double>(size), 1.0);
  if (span > limits::stored_elements) refuse(subject, "shape {} is too large for any tensor", op::to_text(shape));
  int64_t count = type->width;
  for (const int64_t size : shape) count *= size;
  return count;
}

void StoredArray::require_byte_count(std::string_view subject, uint64_t found) const {
  const uint64_t count = byte_count(subject);
  if (found > count) refuse(subject, "holds more bytes than shape {} takes", op::to_text(shape));
  if (found < count) {
    refuse(subject, "is cut off: shape {} should take {} bytes, but only {} are there", op::to_text(shape), count,
           found);
  }
}

void StoredArray::read_into(const Tensor& target, const ByteSource& source) const {
  size_t found = 0;
  for_each_block(column_major ? with_dims_reversed(target) : target, [&](const Tensor& block) {
    const bool is_direct = block.is_contiguous() && block.dtype() == type->dtype;
    const Tensor staged = is_direct ? block : empty(type->dtype, sizes_of(block));
    const std::span bytes(static_cast<char*>(staged.body().data), block.numel() * type->width);
    const size_t count = source.read(bytes);
    found += count;
    if (count < bytes.size()) require_byte_count(source.name, found);
    if (const int64_t part = is_complex(type->dtype) ? type->width / 2 : type->width; big_endian && part > 1) {
      for (auto at = bytes.begin(); at != bytes.end(); at += part) std::reverse(at, at + part);
    }
    if (type->convert && !type->convert(bytes.data(), block.numel())) {
      refuse(source.name, "holds an unsigned integer that is too large for int64");
    }
    if (!is_direct) kernels::copy(view_of(block), view_of(staged));
  });
  // Reading past the end also makes zlib and libzip verify their checksums.
  char extra = 0;
  require_byte_count(source.name, found + source.read({&extra, 1}));
}

Tensor StoredArray::read(const ByteSource& source) const {
  Tensor tensor = room_for(source.name, type->dtype, shape);
  read_into(tensor, source);
  return tensor;
}

Tensor room_for(std::string_view subject, DType dtype, const Ints& shape) try {
  return empty(dtype, shape);
} catch (const Error& shortage) {
  detail::rethrow_at(fmt::format("{}: {}{} does not fit", subject, name_of(dtype), op::to_text(shape)), shortage);
}

std::string_view bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.body().data),
          static_cast<size_t>(tensor.numel() * item_size(tensor.dtype()))};
}

void write_elements(const ByteSink& sink, const Tensor& tensor, DType dtype) {
  for_each_block(tensor, [&](const Tensor& block) {
    sink(bytes_of(block.dtype() == dtype ? dense(block) : dense_copy(block, dtype)));
  });
}

}  // namespace topcell::formats

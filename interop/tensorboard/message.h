#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string>

namespace topcell::tensorboard {

static_assert(std::endian::native == std::endian::little, "numbers are written as they lie in memory");

template <class T>
std::string_view bytes_of(const T* first, size_t count = 1) {
  return {reinterpret_cast<const char*>(first), count * sizeof(T)};
}

/// A protocol buffer, written a field at a time. Event files need too little of the format to link its library.
class Message {
 public:
  Message& integer(int field, int64_t number) { return key(field, Wire::varint).varint(number); }
  Message& single(int field, float number) { return key(field, Wire::four_bytes).append(bytes_of(&number)); }
  Message& real(int field, double number) { return key(field, Wire::eight_bytes).append(bytes_of(&number)); }
  Message& text(int field, std::string_view text) { return key(field, Wire::sized).varint(text.size()).append(text); }
  Message& reals(int field, std::span<const double> list) { return text(field, bytes_of(list.data(), list.size())); }
  Message& message(int field, const Message& inner) { return text(field, inner.bytes_); }

  const std::string& bytes() const { return bytes_; }

 private:
  enum class Wire : uint8_t { varint = 0, eight_bytes = 1, sized = 2, four_bytes = 5 };

  Message& key(int field, Wire wire) { return varint(field << 3 | static_cast<int>(wire)); }
  Message& varint(uint64_t number) {
    for (; number >= 0x80; number >>= 7) bytes_ += static_cast<char>(number | 0x80);
    bytes_ += static_cast<char>(number);
    return *this;
  }
  Message& append(std::string_view bytes) {
    bytes_ += bytes;
    return *this;
  }

  std::string bytes_;
};

}  // namespace topcell::tensorboard

#pragma once

// Note [A path]
// A step's ops are written as one run of words: for each node its definition, its counts, its attributes and one
// `NodeInfo` for each input. Values are numbered as they first appear, so equal words mean the same program on the same
// wiring, whatever the sizes, strides, addresses and elements. The same words are the tape that the backward pass
// reads.

#include <topcell/detail/definition.h>

#include <bit>

namespace topcell {

/// An input of a node.
struct NodeInfo {
  enum class Kind : uint8_t { argument, parameter, constant, result };

  int32_t slot;    // the value's number in its step; aliases have the same
  uint8_t length;  // of an input whose elements decide a shape
  uint8_t rank;
  DType dtype;
  Kind kind : 7;
  bool needs_gradient : 1;
};
static_assert(sizeof(NodeInfo) == sizeof(uint64_t));

/// One node of a path.
class DynamicDetectNodeInfo {
 public:
  static constexpr size_t header_words = 2;

  explicit DynamicDetectNodeInfo(const uint64_t* words) : words_(words) {}

  static void write_header(uint64_t* words, const detail::Definition& definition, size_t inputs, size_t results) {
    words[0] = reinterpret_cast<uintptr_t>(&definition);
    words[1] = inputs | results << 32;
  }

  // NOLINTNEXTLINE(performance-no-int-to-ptr): the word was written from this pointer
  const detail::Definition& definition() const { return *reinterpret_cast<const detail::Definition*>(words_[0]); }
  detail::Primitive primitive() const { return {&definition(), words_ + header_words}; }
  int input_count() const { return static_cast<int>(words_[1] & 0xffffffff); }
  int result_count() const { return static_cast<int>(words_[1] >> 32); }
  NodeInfo input(int i) const {
    return std::bit_cast<NodeInfo>(words_[header_words + definition().attribute_words + i]);
  }

 private:
  const uint64_t* words_;
};

}  // namespace topcell

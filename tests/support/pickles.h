#pragma once

// Pieces of the files that `torch.save` writes, for tests to join.

#include <topcell/ints.h>

#include <string>

#include "interop/bytes.h"

namespace topcell::testing::pickles {

inline std::string text(const std::string& text) { return 'X' + formats::little_endian_bytes(text.size(), 4) + text; }
inline std::string integer(int64_t number) { return "\x8a\x08" + formats::little_endian_bytes(number, 8); }
inline std::string global(const std::string& module, const std::string& name) {
  return 'c' + module + '\n' + name + '\n';
}
inline std::string tuple(const std::string& items) { return '(' + items + 't'; }
inline std::string list(const std::string& items) { return "](" + items + 'e'; }
inline std::string dict(const std::string& keys_and_values) { return "}(" + keys_and_values + 'u'; }
inline std::string call(const std::string& function, const std::string& arguments) {
  return function + tuple(arguments) + 'R';
}
inline std::string instance(const std::string& type, const std::string& attributes) {
  return global("net", type) + ")\x81" + dict(attributes) + 'b';
}
inline std::string whole(const std::string& object) { return "\x80\2" + object + '.'; }

inline std::string integers(const Ints& numbers) {
  std::string items;
  for (const int64_t number : numbers) items += integer(number);
  return tuple(items);
}

/// The storage with the key 0.
inline std::string storage(int64_t count, const std::string& type = "FloatStorage") {
  return tuple(text("storage") + global("torch", type) + text("0") + text("cuda:0") + integer(count)) + 'Q';
}

/// `more` follows the hooks.
inline std::string strided(const std::string& storage, int64_t offset, const Ints& shape, const Ints& strides,
                           const std::string& more = "", const std::string& function = "_rebuild_tensor_v2") {
  return call(global("torch._utils", function),
              storage + integer(offset) + integers(shape) + integers(strides) + "\x89N" + more);
}

/// A file of the format before PyTorch 1.6, whose one storage has `count` elements.
inline std::string legacy_file(const std::string& object, int64_t count, std::string_view elements) {
  return whole("\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19") + whole(integer(1001)) + whole("}") + whole(object) +
         whole(list(text("0"))) + formats::little_endian_bytes(count, 8) + std::string(elements);
}

}  // namespace topcell::testing::pickles

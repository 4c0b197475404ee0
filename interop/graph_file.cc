#include <topcell/graph.h>

#include "interop/gzip_file.h"

namespace topcell {

std::vector<FuncGraph> read_graphs(const std::string& path) {
  GzipFile file(path);
  std::string text;
  std::array<char, 1 << 14> block;
  while (const size_t count = file.read(std::as_writable_bytes(std::span(block)))) text.append(block.data(), count);
  return parse_graphs(text, path);
}

}  // namespace topcell

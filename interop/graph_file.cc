#include <topcell/graph.h>

#include "interop/bytes.h"
#include "interop/gzip_file.h"
#include "runtime/io/limits.h"

namespace topcell {

std::vector<FuncGraph> read_graphs(const std::string& path) try {
  GzipFile file(path);
  std::string text;
  std::array<char, 1 << 14> block;
  while (const size_t count = file.read(std::as_writable_bytes(std::span(block)))) {
    if (text.size() + count > limits::graph_file_bytes) {
      formats::refuse(path, "has more than {} bytes of text, which is the limit", limits::graph_file_bytes);
    }
    text.append(block.data(), count);
  }
  return parse_graphs(text, path);
} catch (const OutOfMemory&) {
  throw;
} catch (const Error& error) {
  throw Error(error.what(), ErrorKind::file);
}

}  // namespace topcell

// The old format has no checksums, so it lets the fuzzer change the pickle, which both formats share.

#include <topcell/files.h>
#include <topcell/memory.h>

#include "tests/fuzz/support/tensor_files.h"
#include "tests/support/pickles.h"

namespace topcell::fuzz {

std::vector<std::string> seeds() {
  using namespace testing::pickles;
  const std::string grid = strided(storage(6), 0, {2, 3}, {3, 1});
  const std::string objects[] = {
      grid,
      dict(text("a") + grid + "q\1" + integer(7) + list("h\1" + strided(storage(6), 1, {2, 2}, {0, 2}))),
      call(global("collections", "OrderedDict"), list(list(text("w") + grid))),
      list(call(global("torch._utils", "_rebuild_parameter"), grid) + instance("Settings", text("w") + grid)),
      list(strided(storage(6), 0, 3, 2, global("torch", "uint16") + "}", "_rebuild_tensor_v3")),
      list(strided(storage(6), 0, 3, 2, dict(text("neg") + "\x88"))),
      dict(text("model") + instance("Net", text("_modules") + dict(text("w") + grid)))};
  std::vector<std::string> files = written_files(".pt");
  for (const std::string& object : objects) files.push_back(legacy_file(object, 6, std::string(24, '\1')));
  return files;
}

void feed(const std::string& input) {
  // Expanded and tied views may validly be large, which would slow the round trip.
  set_pool_limit(16 << 20);
  int64_t elements = 0;
  for (const NamedTensor& entry : read_tensors(write_scratch("input", input))) elements += entry.tensor.numel();
  if (elements < 1 << 16) read_and_write_back(input, ".safetensors");
}

}  // namespace topcell::fuzz

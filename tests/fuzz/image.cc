#include <topcell/creation.h>
#include <topcell/memory.h>
#include <topcell/vision.h>

#include "tests/fuzz/support/fuzzer.h"
#include "tests/support/image_files.h"

namespace topcell::fuzz {

std::vector<std::string> seeds() {
  std::vector<std::string> files;
  for (const int64_t channels : {1, 2, 3, 4}) {
    const Tensor image = arange(channels * 45).reshape({channels, 5, 9}).to(uint8);
    files.push_back(testing::png_file(image));
    if (channels != 2) files.insert(files.end(), {testing::jpeg_file(image), testing::jpeg_file(image, true)});
  }
  return files;
}

/// A few kilobytes may rightly hold millions of pixels, so the pool is kept small.
void feed(const std::string& input) {
  set_pool_limit(16 << 20);
  const std::string path = write_scratch("input", input);
  const Tensor colours = read_image(path);
  require(colours.numel() > 0 && colours.size(0) == 3, "an image has pixels of three channels");
  require(read_image(path, {.channels = 1}).shape() == Ints({1, colours.size(1), colours.size(2)}),
          "it has the same size in grey");
}

}  // namespace topcell::fuzz

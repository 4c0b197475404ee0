#include <topcell/topcell.h>

#include "tests/faults/shortage.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

TEST(Shortage, InReadingATable) {
  const ScratchFolder folder;
  const std::string path = folder.write("table.csv", "Parcels of the week\nweight;late\n\"1,5\";yes\n2,25;no\n");
  fail_each_allocation(1, [&] {
    return [&](int) {
      const Table table = read_csv(path);
      return Tensors{table.numbers("weight"), table.labels("late").indices};
    };
  });
}

struct NoisyImages {
  int64_t size() const { return 2; }
  Tensor item(int64_t /*index*/) const { return vision::random_flip(vision::resize(rand({1, 3, 3}), 2)); }
};

TEST(Shortage, InABatchOfADataset) {
  fail_each_allocation(1, [] {
    return [](int) {
      nn::Loader loader(NoisyImages(), {.batch_size = 2});
      return Tensors(*loader.begin());
    };
  });
}

}  // namespace
}  // namespace topcell::testing

#include "kernels/machine/packing.h"

namespace topcell::kernels {

PackingKeeper*& packing_keeper() {
  static constinit thread_local PackingKeeper* keeper = nullptr;
  return keeper;
}

}  // namespace topcell::kernels

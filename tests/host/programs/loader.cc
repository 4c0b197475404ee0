// A host that knows nothing of the library loads a plug-in, lets it train, and unloads it while its workers still run.

#include <dlfcn.h>

#include <cstdio>
#include <thread>

#include "guest.h"

int main(int /*argc*/, char** argv) {
  for (int round = 0; round < 3; ++round) {
    void* plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!plugin) {
      std::puts(dlerror());
      return 1;
    }
    if (round == 0 && running_threads() != 1) return 2;
    if (reinterpret_cast<decltype(&guest_train)>(dlsym(plugin, "guest_train"))() != 0) return 3;
    if (dlclose(plugin) != 0) return 4;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

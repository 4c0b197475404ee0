#include "interop/c/arguments.h"

using namespace topcell;
using namespace topcell::detail::c;

topcell_status topcell_manual_seed(uint64_t seed) {
  return guarded([&] { manual_seed(seed); });
}

topcell_status topcell_random_state(topcell_tensor** result) {
  return giving(result, [] { return default_generator().get_state(); });
}

topcell_status topcell_set_random_state(topcell_tensor* state) {
  return guarded([&] { default_generator().set_state(tensor_from(state, "state")); });
}

topcell_status topcell_generator_create(uint64_t seed, topcell_generator** result) {
  return guarded([&] {
    checked(result, "result");
    *result = new topcell_generator(seed);
  });
}

void topcell_generator_release(topcell_generator* generator) { delete generator; }

topcell_status topcell_generator_seed(topcell_generator* generator, uint64_t seed) {
  return guarded([&] { checked(generator, "generator")->manual_seed(seed); });
}

topcell_status topcell_generator_state(topcell_generator* generator, topcell_tensor** result) {
  return giving(result, [&] { return checked(generator, "generator")->state_buffer(); });
}

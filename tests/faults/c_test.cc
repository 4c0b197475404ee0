#include <topcell/c.h>

#include <cstring>
#include <memory>

#include "tests/faults/shortage.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

/// Throws what a C++ caller would have got.
void require_memory(topcell_status status) {
  if (status == TOPCELL_OK) return;
  if (!std::strstr(topcell_last_error(), "out of memory")) throw std::runtime_error(topcell_last_error());
  throw std::bad_alloc();
}

/// What `make(&handle)` gives.
template <class T, class Make>
std::unique_ptr<T, void (*)(T*)> owned(void (*release)(T*), const Make& make) {
  T* handle = nullptr;
  require_memory(make(&handle));
  return {handle, release};
}

topcell_status doubling_hook(void* /*context*/, topcell_tensor* const* inputs, size_t /*input_count*/,
                             topcell_tensor** outputs, size_t /*output_count*/) {
  const topcell_argument operands[] = {topcell_arg_tensor(nullptr, inputs[0]), topcell_arg_real(nullptr, 2)};
  return topcell_call("mul", operands, 2, outputs, 1, nullptr);
}

TEST(Shortage, InAStepThroughTheCApi) {
  const double number = 3;
  const auto x = owned(topcell_tensor_release,
                       [&](auto out) { return topcell_tensor_from_memory(&number, TOPCELL_FLOAT64, nullptr, 0, out); });
  topcell_tensor* const source = x.get();
  fail_each_allocation(2, [&]() -> Steps {
    const std::shared_ptr cell =
        owned(topcell_cell_release, [](auto out) { return topcell_cell_create("c", nullptr, 0, out); });
    return [source, cell](int) {
      const auto tape =
          owned(topcell_tape_release, [&](auto out) { return topcell_tape_open(cell.get(), &source, 1, out); });
      require_memory(topcell_tape_watch(tape.get(), &source, 1));
      const auto hooked = owned(topcell_tensor_release,
                                [&](auto out) { return topcell_hook(source, doubling_hook, nullptr, nullptr, out); });
      topcell_tensor* const output = hooked.get();
      const auto gradient = owned(topcell_tensor_release, [&](auto out) {
        return topcell_tape_gradient(tape.get(), &output, nullptr, 1, &source, 1, 0, out);
      });
      const auto text = owned(topcell_text_release, [&](auto out) { return topcell_tensor_text(gradient.get(), out); });
      return Tensors(scalar(std::strtod(text.get(), nullptr)));
    };
  });
}

}  // namespace
}  // namespace topcell::testing

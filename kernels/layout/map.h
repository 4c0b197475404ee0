#pragma once

#include <span>
#include <string_view>

#include "kernels/layout/view.h"

namespace topcell::kernels {

/// out[i] = f(inputs[0][i], ...) over contiguous elements. Where bit k of `repeated` is set, input k is one element.
/// `out` may be one of the inputs. An element's bits depend on its operands alone, never on its position.
using MapLoop = void (*)(void* out, const void* const* inputs, unsigned repeated, int64_t count);

/// Below this many elements `map` stays on one thread, so a caller with contiguous operands may as well call the loop.
inline constexpr int64_t serial_map_limit = 8192;

/// The number of the elementwise function of that name.
int find_map(std::string_view name);
/// Its loop in the instruction set in use, or null if it has none for operands of that dtype.
MapLoop map_loop(int function, DType operands);

/// Runs `loop` over contiguous `out` and up to three strided inputs that broadcast to it.
void map(MapLoop loop, View out, std::span<const View> inputs);

}  // namespace topcell::kernels

#pragma once

/// \file
/// Process-wide switches. Each starts as its environment variable says.

#include <topcell/ints.h>

#include <vector>

namespace topcell {

/// `TOPCELL_CACHE=off` makes every cell interpret its gradients.
bool cache_enabled();
/// Sets that switch.
void set_cache_enabled(bool enabled);

/// `TOPCELL_LOG=retrace` prints each miss on standard error.
bool logs_retraces();
/// Sets that switch.
void set_logs_retraces(bool enabled);

/// `TOPCELL_CHECK_FINITE=on` makes the first op that gives NaN, forward or backward, throw; and the first that gives an
/// infinity without being given one, as a mask is. It is slow, and every gradient is interpreted.
bool checks_finite();
/// Sets that switch.
void set_checks_finite(bool enabled);

/// What is unknown from a cell's first step on. Parameters and 0-d tensors are left alone.
enum class AutoDynamic : uint8_t { off, shape, rank };

/// `MS_DEV_AUTO_DYNAMIC_SHAPE=on` or `MS_DEV_AUTO_DYNAMIC_RANK=on`; rank wins.
AutoDynamic auto_dynamic();
/// Sets that switch.
void set_auto_dynamic(AutoDynamic mode);

/// The shapes, such as a batch loader reports, as that switch leaves them. Unknown rank covers 0-d ones too.
std::vector<Ints> auto_dynamic_shapes(std::vector<Ints> shapes);

}  // namespace topcell

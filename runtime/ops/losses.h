#pragma once

#include <topcell/ops/losses.h>

#include "runtime/dispatch/op_table.h"

namespace topcell::op {

/// Fails unless it is `none`, `mean` or `sum`.
void require_plain(Reduction reduction);
/// The losses themselves, their mean or their sum.
Tensor reduced(const Tensor& losses, Reduction reduction);
/// The reduction that argument `i` names; `mean` if it is left out. An unknown name gives one that each loss refuses.
Reduction reduction_in(const Arguments& arguments, size_t i);
std::string_view reduction_name(Reduction reduction);

}  // namespace topcell::op

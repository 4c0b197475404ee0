#pragma once

#include "runtime/op_table.h"

namespace topcell {

// Each is defined at the end of the source file of its name.
OpFamily arithmetic_ops();
OpFamily closure_ops();
OpFamily copy_ops();
OpFamily piece_ops();
OpFamily product_ops();
OpFamily slice_ops();
OpFamily sum_ops();
OpFamily view_ops();

inline constexpr OpFamily (*families[])() = {
    arithmetic_ops, closure_ops, copy_ops, piece_ops, product_ops, slice_ops, sum_ops, view_ops,
};

}  // namespace topcell

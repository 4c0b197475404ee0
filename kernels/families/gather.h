#pragma once

// Elements and rows that an index picks. Each index is contiguous, and the caller has checked it with `all_below`.

#include <span>

#include "kernels/families/reduce.h"

namespace topcell::kernels {

using Positions = std::span<const int64_t>;

/// Whether each is in [0, size).
bool all_below(Positions index, int64_t size);

/// out[o, i, :] = in[o, index[i], :], where `lines` describes `in`.
void select_rows(void* out, const void* in, Lines lines, Positions index);
/// out[o, index[i], :] = in[o, i, :], in the order of `i`, where `lines` describes `out`.
void put_rows(void* out, const void* in, Lines lines, Positions index);
/// The same with +=.
void add_rows(void* out, const void* in, Lines lines, Positions index);

/// out[p] = in[p with index[p] at `dim`], for each position p of `index`. All have one rank, of 1 or more, and none is
/// empty.
void gather(View out, View in, View index, int dim);
/// out[p with index[p] at `dim`] += in[p], in row-major order.
void scatter_add(View out, View in, View index, int dim);

/// How many of `count` flags are true.
int64_t count_true(const bool* flags, int64_t count);
/// The position of each of the `count` true flags of a contiguous array of these sizes, as a row of `out`.
void positions_of_true(int64_t* out, int64_t count, const bool* flags, Positions sizes);

}  // namespace topcell::kernels

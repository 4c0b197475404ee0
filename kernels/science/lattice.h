#pragma once

// Paths through a row of states, which at each frame stay, move on by one, or skip one. All arrays are contiguous.

#include "kernels/layout/view.h"

namespace topcell::kernels {

/// The ways into a state: from itself and from the two before it.
inline constexpr int lattice_moves = 3;

/// In float32 or float64.
struct Lattice {
  DType dtype;
  int64_t frames;
  int64_t batch;
  int64_t states;
};

/// out[frames + 1, batch, states] is the log of the sum, over the paths from state 0 that lead there, of the
/// exponential of their scores[frames, batch, states]. A skip into a state adds its skip_scores[batch, states].
void alignment_totals(const Lattice& lattice, void* out, const void* scores, const void* skip_scores);

/// Adds weights[t, n, s, k] y[t, n, s - k] to y[t + 1, n, s], frame by frame; or does the transpose, from the end.
void lattice_recurrence(const Lattice& lattice, bool from_end, void* y, const void* weights);

}  // namespace topcell::kernels

#pragma once

// Where the generators that nobody made get their seeds: those of each thread, and of each rank.

#include <topcell/random.h>

#include "kernels/families/random.h"

namespace topcell {

/// Advances the generator that has this state buffer. A default generator's key has the rank mixed in.
kernels::Key next_key(const Tensor& state);

/// Whether this is the state buffer of the calling thread's default generator. Asking gives the thread no seed.
bool is_default_generator(const Tensor& tensor);

/// The process's stream of seeds for threads. Each takes one at its first draw.
const Generator& thread_seeds();

}  // namespace topcell

#include "kernels/science/lattice.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/machine/threads.h"

namespace topcell::kernels {
namespace {

template <class T>
T log_of_three_exponentials(T a, T b, T c) {
  const T largest = std::max({a, b, c});
  const T shift = std::isinf(largest) ? 0 : largest;
  return std::log(std::exp(a - shift) + std::exp(b - shift) + std::exp(c - shift)) + shift;
}

template <class Body>
void for_each_sequence(const Lattice& lattice, double nanoseconds_a_state, const Body& body) {
  for_tasks(lattice.batch, nanoseconds_a_state * lattice.frames * lattice.batch * lattice.states, body);
}

}  // namespace

void alignment_totals(const Lattice& lattice, void* out, const void* scores, const void* skip_scores) {
  const int64_t states = lattice.states, frame = lattice.batch * states;
  with_float_type(lattice.dtype, [&]<class T>() {
    constexpr T never = -std::numeric_limits<T>::infinity();
    for_each_sequence(lattice, 20, [&](int64_t n) {
      T* totals = static_cast<T*>(out) + n * states;
      std::fill_n(totals, states, never);
      totals[0] = 0;
      const T* skip_score = static_cast<const T*>(skip_scores) + n * states;
      for (int64_t t = 0; t < lattice.frames; ++t, totals += frame) {
        const T* score = static_cast<const T*>(scores) + t * frame + n * states;
        for (int64_t s = 0; s < states; ++s) {
          const T moved = s >= 1 ? totals[s - 1] : never;
          const T skipped = s >= 2 ? totals[s - 2] + skip_score[s] : never;
          totals[frame + s] = log_of_three_exponentials(totals[s], moved, skipped) + score[s];
        }
      }
    });
  });
}

void lattice_recurrence(const Lattice& lattice, bool from_end, void* y, const void* weights) {
  const int64_t states = lattice.states, frame = lattice.batch * states;
  with_float_type(lattice.dtype, [&]<class T>() {
    for_each_sequence(lattice, 3, [&](int64_t n) {
      for (int64_t step = 0; step < lattice.frames; ++step) {
        const int64_t first = (from_end ? lattice.frames - 1 - step : step) * frame + n * states;
        const T* weight = static_cast<const T*>(weights) + first * lattice_moves;
        T* earlier = static_cast<T*>(y) + first;
        T* later = earlier + frame;
        for (int64_t move = 0; move < lattice_moves; ++move) {
          for (int64_t s = move; s < states; ++s) {
            T& to = from_end ? earlier[s - move] : later[s];
            to += weight[s * lattice_moves + move] * (from_end ? later[s] : earlier[s - move]);
          }
        }
      }
    });
  });
}

}  // namespace topcell::kernels

#include "kernels/families/random_table.h"

#include <algorithm>
#include <cmath>

#include "kernels/layout/dense.h"
#include "kernels/machine/scratch.h"
#include "kernels/machine/threads.h"

namespace topcell::kernels {
namespace {

template <class Body>
void for_batch_ranges(int64_t count, const Body& body) {
  for_ranges(count, 64 * batch_words, 0.7 * count, body);
}

/// Calls `body(elements, draws, begin, end)` on ranges that cover `out`.
template <class Body>
void for_reals(View out, const Body& body) {
  const RandomTable& table = random_table();
  for_batch_ranges(element_count(out), [&](int64_t begin, int64_t end) {
    out.dtype == float32 ? body(out.as<float>(), table.floats, begin, end)
                         : body(out.as<double>(), table.doubles, begin, end);
  });
}

void fill_bits(int64_t* out, int64_t count, Key key) {
  const auto bits = random_table().bits;
  for_batch_ranges(count, [&](int64_t begin, int64_t end) { bits(reinterpret_cast<uint64_t*>(out), key, begin, end); });
}

/// In [0, range), with a bias of at most range / 2^64.
uint64_t below(uint64_t range, uint64_t bits) { return static_cast<uint64_t>(__uint128_t{bits} * range >> 64); }

/// In (0, 1).
double open_fraction(uint64_t bits) { return (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52; }

/// Turns the random bits in `out` into the positions where they fall among the running sums.
void draw_with_replacement(int64_t* out, int64_t samples, const double* weights, int64_t length) {
  const Scratch scratch(length * 8);
  auto* sums = scratch.as<double>();
  const double largest = *std::max_element(weights, weights + length);
  double total = 0;
  for (int64_t i = 0; i < length; ++i) sums[i] = total += weights[i] / largest;
  for (int64_t k = 0; k < samples; ++k) {
    out[k] = std::lower_bound(sums, sums + length, open_fraction(out[k]) * total) - sums;
  }
}

/// The first to arrive, where each position waits for an exponential time whose rate is its weight.
void draw_distinct(int64_t* out, int64_t samples, const double* weights, const int64_t* bits, int64_t length) {
  using Arrival = std::pair<double, int64_t>;
  const Scratch scratch(length * sizeof(Arrival));
  auto* arrivals = scratch.as<Arrival>();
  int64_t count = 0;
  for (int64_t i = 0; i < length; ++i) {
    if (weights[i] > 0) arrivals[count++] = {std::log(-std::log(open_fraction(bits[i]))) - std::log(weights[i]), i};
  }
  std::partial_sort(arrivals, arrivals + samples, arrivals + count);
  for (int64_t k = 0; k < samples; ++k) out[k] = arrivals[k].second;
}

}  // namespace

void fill_uniform(View out, Key key) {
  for_reals(out, [&](auto* y, const auto& draws, int64_t begin, int64_t end) { draws.uniform(y, key, begin, end); });
}

void fill_normal(View out, Key key) {
  for_reals(out, [&](auto* y, const auto& draws, int64_t begin, int64_t end) { draws.normal(y, key, begin, end); });
}

void dropout(View out, const void* in, double p, Key key) {
  for_reals(out, [&]<class T>(T* y, const RealDraws<T>& draws, int64_t begin, int64_t end) {
    draws.dropout(y, static_cast<const T*>(in), p, key, begin, end);
  });
}

void fill_integers(int64_t* out, int64_t count, int64_t low, int64_t high, Key key) {
  fill_bits(out, count, key);
  const uint64_t range = static_cast<uint64_t>(high) - low;
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<int64_t>(low + below(range, out[i]));
}

void fill_permutation(int64_t* out, int64_t count, Key key) {
  fill_bits(out, count, key);
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t position = below(i + 1, out[i]);
    out[i] = out[position];
    out[position] = i;
  }
}

void multinomial(View out, View weights, bool replacement, Key key) {
  const int64_t samples = out.sizes[out.rank - 1];
  const int64_t length = weights.sizes[weights.rank - 1];
  const int64_t rows = element_count(out) / samples;
  const bool independent = replacement || samples == 1;
  const Scratch bits(independent ? 0 : rows * length * 8);
  fill_bits(independent ? out.as<int64_t>() : bits.as<int64_t>(), rows * (independent ? samples : length), key);
  for_tasks(rows, 5.0 * rows * (length + samples), [&](int64_t row) {
    int64_t* positions = out.as<int64_t>() + row * samples;
    const double* line = weights.as<double>() + row * length;
    if (independent) return draw_with_replacement(positions, samples, line, length);
    draw_distinct(positions, samples, line, bits.as<int64_t>() + row * length, length);
  });
}

}  // namespace topcell::kernels

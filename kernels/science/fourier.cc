#include "kernels/science/fourier.h"

#include <pthread.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <mutex>
#include <type_traits>
#include <utility>
#include <vector>

#include "kernels/machine/scratch.h"
#include "kernels/machine/threads.h"
#include "kernels/science/fourier_plan.h"

namespace topcell::kernels {
namespace {

// An even number of reals is transformed as half as many complex numbers, and the two spectra are then untangled.
template <class T>
struct FourierTables {
  FourierTables(int64_t length, bool packs_pairs) : n(length), is_packed(packs_pairs), plan(is_packed ? n / 2 : n) {
    for (int64_t k = 0; is_packed && k <= n / 2; ++k) untangling.push_back(root_of_unity<T>(k, n).turned());
  }

  int64_t n;
  bool is_packed;
  FourierPlan<T> plan;
  std::vector<Phasor<T>> untangling;  // -i exp(-2πi k / n)
};

constinit std::mutex fourier_tables_mutex;
[[maybe_unused]] const int fourier_fork_handlers = pthread_atfork(
    [] { fourier_tables_mutex.lock(); }, [] { fourier_tables_mutex.unlock(); }, [] { fourier_tables_mutex.unlock(); });

// Making the tables takes longer than using them, so those of the latest lengths are kept.
template <class T>
std::shared_ptr<const FourierTables<T>> fourier_tables(int64_t n, bool is_packed) {
  constexpr size_t most_tables = 32;
  constexpr int64_t most_points = 1 << 22;
  std::unique_lock lock(fourier_tables_mutex);
  // The latest come first. The list is never destroyed, since a global's destructor may still run a step.
  static auto& kept = *new std::vector<std::shared_ptr<const FourierTables<T>>>;
  const auto found =
      std::ranges::find_if(kept, [&](const auto& old) { return old->n == n && old->is_packed == is_packed; });
  if (found != kept.end()) {
    std::rotate(kept.begin(), found, found + 1);
    return kept.front();
  }
  lock.unlock();
  auto made = std::make_shared<const FourierTables<T>>(n, is_packed);
  lock.lock();
  kept.insert(kept.begin(), made);
  int64_t points = 0;
  for (size_t i = 1; i < kept.size(); ++i) {
    points += kept[i]->plan.room();
    if (i == most_tables || points > most_points) kept.resize(i);
  }
  return made;
}

// The lines that are transformed together, one in each lane of a `V`. If they are fewer, the last fills the other
// lanes.
template <class T, class V>
class FourierLines {
 public:
  static constexpr int width = std::is_arithmetic_v<V> ? 1 : signal_lanes<T>;

  /// `parts` is the reals in one element.
  FourierLines(T* data, const Lines& lines, int parts, int64_t first_line) : step_(lines.inner * parts) {
    for (int lane = 0; lane < width; ++lane) {
      const int64_t line = std::min(first_line + lane, lines.outer * lines.inner - 1);
      starts_[lane] = data + (line / lines.inner * lines.length * lines.inner + line % lines.inner) * parts;
    }
  }

  V get(int64_t element, int part = 0) const {
    return [&]<int... lane>(std::integer_sequence<int, lane...>) {
      return V{starts_[lane][element * step_ + part]...};
    }(std::make_integer_sequence<int, width>{});
  }

  void set(int64_t element, V value, int part = 0) const {
    if constexpr (width == 1) {
      starts_[0][element * step_ + part] = value;
    } else {
#pragma GCC unroll 4
      for (int lane = 0; lane < width; ++lane) starts_[lane][element * step_ + part] = value[lane];
    }
  }

  void set_complex(int64_t element, Phasor<V> value) const {
    set(element, value.re);
    set(element, value.im, 1);
  }

 private:
  int64_t step_;
  T* starts_[width];
};

// Transforms one group of lines. An inverse transform is the forward one between two conjugations.
template <class T, class V>
class FourierRun {
 public:
  FourierRun(const Fourier& fourier, const FourierTables<T>& tables)
      : fourier_(fourier),
        tables_(tables),
        n_(fourier.n),
        scale_(static_cast<T>(fourier.scale)),
        memory_(2 * (tables.plan.room() + 1) * int64_t{sizeof(Phasor<V>)}),
        data_(memory_.as<Phasor<V>>()),
        spare_(data_ + tables.plan.room() + 1) {}

  /// Reads `given` elements of each line, and writes `wanted`. Neither is more than the transform has.
  void operator()(FourierLines<T, V> out, int64_t wanted, FourierLines<const T, V> in, int64_t given) {
    if (!fourier_.one_sided) return transform_complex(out, wanted, in, given);
    fourier_.inverse ? transform_to_reals(out, wanted, in, given) : transform_reals(out, wanted, in, given);
  }

 private:
  using In = FourierLines<const T, V>;
  using Out = FourierLines<T, V>;

  void transform_complex(Out out, int64_t wanted, In in, int64_t given) {
    const T sign = fourier_.inverse ? -1 : 1;
    for (int64_t j = 0; j < given; ++j) data_[j] = {in.get(j), in.get(j, 1) * sign};
    std::fill(data_ + given, data_ + n_, Phasor<V>{});
    tables_.plan.run(data_, spare_);
    for (int64_t k = 0; k < wanted; ++k) out.set_complex(k, {data_[k].re * scale_, data_[k].im * (sign * scale_)});
  }

  void transform_reals(Out out, int64_t wanted, In in, int64_t given) {
    const int64_t half = n_ / 2;
    if (!tables_.is_packed) {
      for (int64_t j = 0; j < n_; ++j) data_[j] = {j < given ? in.get(j) : V{}, V{}};
      tables_.plan.run(data_, spare_);
      data_[0].im = V{};
      for (int64_t k = 0; k < wanted; ++k) out.set_complex(k, data_[k].scaled(weight(k)));
      return;
    }
    for (int64_t j = 0; j < given / 2; ++j) data_[j] = {in.get(2 * j), in.get(2 * j + 1)};
    std::fill(data_ + given / 2, data_ + half, Phasor<V>{});
    if (given % 2 != 0) data_[given / 2].re = in.get(given - 1);
    tables_.plan.run(data_, spare_);
    data_[half] = data_[0];
    for (int64_t k = 0; k < wanted; ++k) out.set_complex(k, untangled(data_, k).scaled(weight(k) / 2));
  }

  void transform_to_reals(Out out, int64_t wanted, In in, int64_t given) {
    const int64_t half = n_ / 2;
    // Untangling counts each frequency twice, if it has a mirror image.
    Phasor<V>* const spectrum = tables_.is_packed ? spare_ : data_;
    for (int64_t k = 0; k < given; ++k) {
      const T factor = tables_.is_packed && has_mirror(k) ? weight(k) / 2 : weight(k);
      spectrum[k] = {in.get(k) * factor, has_mirror(k) ? in.get(k, 1) * -factor : V{}};
    }
    std::fill(spectrum + given, spectrum + (tables_.is_packed ? half + 1 : n_), Phasor<V>{});
    for (int64_t k = 0; tables_.is_packed && k < half; ++k) data_[k] = untangled(spectrum, k);
    tables_.plan.run(data_, spare_);
    if (!tables_.is_packed) {
      for (int64_t j = 0; j < wanted; ++j) out.set(j, data_[j].re);
      return;
    }
    for (int64_t j = 0; j < wanted; j += 2) out.set(j, data_[j / 2].re);
    for (int64_t j = 1; j < wanted; j += 2) out.set(j, -data_[j / 2].im);
  }

  bool has_mirror(int64_t k) const { return k != 0 && 2 * k != n_; }
  T weight(int64_t k) const { return fourier_.mirrored && has_mirror(k) ? 2 * scale_ : scale_; }

  // From the transform of x[2j] + i x[2j + 1] it gives twice that of x. On conjugates it leads back.
  Phasor<V> untangled(const Phasor<V>* z, int64_t k) const {
    const Phasor<V> mirror = z[n_ / 2 - k].conjugate();
    return z[k] + mirror + (z[k] - mirror) * tables_.untangling[k];
  }

  const Fourier fourier_;
  const FourierTables<T>& tables_;
  const int64_t n_;
  const T scale_;
  Scratch memory_;
  Phasor<V>* data_;
  Phasor<V>* spare_;
};

template <class T, class V>
void transform_lines(const Fourier& fourier, T* out, int64_t count, const T* in, const Lines& lines) {
  const bool gives_reals = fourier.one_sided && fourier.inverse, takes_reals = fourier.one_sided && !fourier.inverse;
  const int64_t n = fourier.n, frequencies = fourier.one_sided ? n / 2 + 1 : n;
  const int64_t given = std::min(lines.length, takes_reals ? n : frequencies);
  const int64_t wanted = std::min(count, gives_reals ? n : frequencies);
  const int parts_in = takes_reals ? 1 : 2, parts_out = gives_reals ? 1 : 2;
  const Lines results{lines.dtype, lines.outer, count, lines.inner};
  if (wanted < count) std::fill_n(out, lines.outer * count * lines.inner * parts_out, T{0});

  const auto tables = fourier_tables<T>(n, fourier.one_sided && n % 2 == 0);
  constexpr int64_t width = FourierLines<T, V>::width;
  const int64_t groups = (lines.outer * lines.inner + width - 1) / width, room = tables->plan.room();
  const double nanoseconds = static_cast<double>(groups * room) * std::log2(2 * room);
  for_ranges(groups, 2048 / room + 1, nanoseconds, [&](int64_t begin, int64_t end) {
    FourierRun<T, V> run(fourier, *tables);
    for (int64_t line = begin * width; line < end * width; line += width) {
      run({out, results, parts_out, line}, wanted, {in, lines, parts_in, line}, given);
    }
  });
}

}  // namespace

void fourier_transform(const Fourier& fourier, void* out, int64_t count, const void* in, Lines lines) {
  with_float_type(detail::part_of(lines.dtype), [&]<class T>() {
    const auto transform = lines.outer * lines.inner == 1 ? transform_lines<T, T> : transform_lines<T, SignalVector<T>>;
    transform(fourier, static_cast<T*>(out), count, static_cast<const T*>(in), lines);
  });
}

}  // namespace topcell::kernels

#include "kernels/families/gather.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/families/wrapping.h"
#include "kernels/layout/complex.h"
#include "kernels/layout/dense.h"
#include "kernels/layout/map.h"
#include "kernels/machine/threads.h"

namespace topcell::kernels {
namespace {

constexpr int64_t task_bytes = 65536;
constexpr double nanoseconds_a_byte = 0.08;

template <class T>
void accumulate(T& total, T term) {
  total = static_cast<T>(wrapping(total) + wrapping(term));
}

/// Calls `body` with a row's bytes: as a constant where they are few, so that `memcpy` becomes one move.
template <class Body>
void with_row_bytes(int64_t bytes, const Body& body) {
  switch (bytes) {
    case 1: return body(std::integral_constant<int64_t, 1>());
    case 4: return body(std::integral_constant<int64_t, 4>());
    case 8: return body(std::integral_constant<int64_t, 8>());
    case 16: return body(std::integral_constant<int64_t, 16>());
    default: return body(bytes);
  }
}

/// Entries [begin, end) of an index whose positions follow each other, as most of a padding's do.
struct Run {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

/// The run around the middle of the index, if it is worth taking as one row in each outer position; else an empty one.
Run middle_run(const Lines& lines, Positions index) {
  if (lines.outer < 2 || index.size() < 8) return {};
  Run run{std::ssize(index) / 2, std::ssize(index) / 2 + 1};
  while (run.begin > 0 && index[run.begin - 1] + 1 == index[run.begin]) --run.begin;
  while (run.end < std::ssize(index) && index[run.end - 1] + 1 == index[run.end]) ++run.end;
  return run.size() >= 8 ? run : Run{};
}

/// Calls `one(position, entry)` with the numbers of the rows on either side, but `many` once, for the first of the run.
template <class One, class Many>
void for_rows_around(Run run, const Lines& lines, Positions index, const One& one, const Many& many) {
  const int64_t count = std::ssize(index), bytes = count * lines.inner * item_size(lines.dtype);
  const double nanoseconds = (count - run.size() + nanoseconds_a_byte * bytes) * lines.outer;
  for_ranges(lines.outer, task_bytes / (bytes + 1) + 1, nanoseconds, [=](int64_t begin, int64_t end) {
    for (int64_t outer = begin; outer < end; ++outer) {
      const int64_t position = outer * lines.length, entry = outer * count;
      for (int64_t i = 0; i < run.begin; ++i) one(position + index[i], entry + i);
      many(position + index[run.begin], entry + run.begin);
      for (int64_t i = run.end; i < count; ++i) one(position + index[i], entry + i);
    }
  });
}

/// Calls `body(to, from)` with the numbers of each row written and read. One task has all that meet in a row, so their
/// order is the same however the work is split.
template <class Body>
void for_written_rows(const Lines& lines, Positions index, const Body& body) {
  const int64_t count = std::ssize(index);
  const int64_t bytes = lines.inner * item_size(lines.dtype);
  const double nanoseconds = (1 + nanoseconds_a_byte * bytes) * count * lines.outer;
  const int64_t shares = nanoseconds >= parallel_nanoseconds && lines.outer == 1 && bytes >= 256 ? 4 : 1;
  const auto run_share = [&, index](int64_t outer, int64_t share) {
    const int64_t first = outer * lines.length;
    for (int64_t i = 0; i < count; ++i) {
      if ((index[i] & (shares - 1)) == share) body(first + index[i], outer * count + i);
    }
  };
  if (shares > 1) return for_tasks(shares, nanoseconds, [&](int64_t share) { run_share(0, share); });
  for_ranges(lines.outer, task_bytes / (count * bytes + 1) + 1, nanoseconds, [&](int64_t begin, int64_t end) {
    for (int64_t outer = begin; outer < end; ++outer) run_share(outer, 0);
  });
}

/// Pairs each element of an array that has the positions of `index` with the one that `index` picks in another array.
class Pairs {
 public:
  Pairs(View placed, View picked, View index, int dim)
      : placed_(placed), picked_(picked), index_(index), dim_(dim), split_(dim == 0 ? 1 : 0) {}

  /// Calls `body(placed, picked)` on each pair of `T`s. Tasks split another dimension than `dim`, so they never meet.
  template <class T, class Body>
  void visit(const Body& body) const {
    const int64_t count = element_count(index_);
    const int64_t length = split_ < index_.rank ? index_.sizes[split_] : 1;
    const int64_t grain = std::max<int64_t>(8192 / (count / length), split_ + 1 == index_.rank ? 64 : 1);
    for_ranges(length, grain, 1.0 * count, [&](int64_t begin, int64_t end) {
      descend(0, {begin, end}, placed_.as<T>(), picked_.as<T>(), index_.as<int64_t>(), body);
    });
  }

 private:
  using Range = std::pair<int64_t, int64_t>;

  template <class T, class Body>
  void descend(int d, Range share, T* placed, T* picked, const int64_t* index, const Body& body) const {
    const auto [begin, end] = d == split_ ? share : Range(0, index_.sizes[d]);
    const int64_t placed_step = placed_.strides[d];
    const int64_t picked_step = d == dim_ ? 0 : picked_.strides[d];
    if (d + 1 == index_.rank) {
      const int64_t jump = picked_.strides[dim_];
#pragma GCC unroll 4
      for (int64_t i = begin; i < end; ++i) body(placed[i * placed_step], picked[i * picked_step + index[i] * jump]);
      return;
    }
    for (int64_t i = begin; i < end; ++i) {
      descend(d + 1, share, placed + i * placed_step, picked + i * picked_step, index + i * index_.strides[d], body);
    }
  }

  View placed_;
  View picked_;
  View index_;
  int dim_;
  int split_;
};

}  // namespace

bool all_below(Positions index, int64_t size) {
  // A position is in range if neither it nor size - 1 - position has a sign.
  const auto signs_of = [last = wrapping(size - 1)](uint64_t position) { return position | (last - position); };
  uint64_t signs = 0;
  for (; index.size() >= 64; index = index.subspan(64)) {
#pragma GCC unroll 4
    for (int i = 0; i < 64; ++i) signs |= signs_of(index[i]);
  }
  for (const int64_t position : index) signs |= signs_of(position);
  return signs >> 63 == 0;
}

void select_rows(void* out, const void* in, Lines lines, Positions index) {
  const int64_t count = std::ssize(index);
  if (count == 0 || lines.inner == 0) return;
  with_row_bytes(lines.inner * item_size(lines.dtype), [&](auto bytes) {
    if (const Run run = middle_run(lines, index); run.size() > 0) {
      const auto mover = [=](auto size) {
        return [=](int64_t from, int64_t to) {
          std::memcpy(static_cast<char*>(out) + to * bytes, static_cast<const char*>(in) + from * bytes, size);
        };
      };
      return for_rows_around(run, lines, index, mover(bytes), mover(run.size() * bytes));
    }
    const int64_t rows = lines.outer * count;
    for_ranges(rows, task_bytes / bytes + 1, (0.5 + nanoseconds_a_byte * bytes) * rows, [&](int64_t row, int64_t end) {
      char* to = static_cast<char*>(out) + row * bytes;
      for (int64_t outer = row / count; outer * count < end; ++outer) {
        const char* from = static_cast<const char*>(in) + outer * lines.length * bytes;
        const int64_t first = std::max<int64_t>(row - outer * count, 0);
        for (const int64_t position : index.subspan(first, std::min(count, end - outer * count) - first)) {
          std::memcpy(to, from + position * bytes, bytes);
          to += bytes;
        }
      }
    });
  });
}

void put_rows(void* out, const void* in, Lines lines, Positions index) {
  with_row_bytes(lines.inner * item_size(lines.dtype), [&](auto bytes) {
    for_written_rows(lines, index, [=](int64_t to, int64_t from) {
      std::memcpy(static_cast<char*>(out) + to * bytes, static_cast<const char*>(in) + from * bytes, bytes);
    });
  });
}

void add_rows(void* out, const void* in, Lines lines, Positions index) {
  static const int addition = find_map("add");
  const MapLoop add = map_loop(addition, lines.dtype);
  const int64_t width = lines.inner, bytes = width * item_size(lines.dtype);
  const auto adder = [=](int64_t rows) {
    return [=](int64_t to, int64_t from) {
      char* total = static_cast<char*>(out) + to * bytes;
      const void* terms[] = {total, static_cast<const char*>(in) + from * bytes};
      add(total, terms, 0, rows * width);
    };
  };
  const Run run = middle_run(lines, index);
  const auto add_all = [&](const auto& add_row) {
    if (run.size() == 0) return for_written_rows(lines, index, add_row);
    for_rows_around(run, lines, index, add_row, adder(run.size()));
  };
  if (width >= 8) return add_all(adder(1));
  with_type_or_complex(lines.dtype, [&]<class T>() {
    add_all([=](int64_t to, int64_t from) {
      for (int64_t i = 0; i < width; ++i) {
        accumulate(static_cast<T*>(out)[to * width + i], static_cast<const T*>(in)[from * width + i]);
      }
    });
  });
}

void gather(View out, View in, View index, int dim) {
  const Pairs pairs(out, in, index, dim);
  const auto move = [](auto& to, const auto& from) { std::memcpy(&to, &from, sizeof(to)); };
  switch (item_size(out.dtype)) {
    case 1: return pairs.visit<uint8_t>(move);
    case 2: return pairs.visit<uint16_t>(move);
    case 4: return pairs.visit<uint32_t>(move);
    case 8: return pairs.visit<uint64_t>(move);
    default: return pairs.visit<std::array<uint64_t, 2>>(move);
  }
}

void scatter_add(View out, View in, View index, int dim) {
  with_type_or_complex(out.dtype, [&]<class T>() {
    Pairs(in, out, index, dim).visit<T>([](T term, T& total) { accumulate(total, term); });
  });
}

int64_t count_true(const bool* flags, int64_t count) {
  int64_t total = 0;
  for (int64_t i = 0; i < count; ++i) total += flags[i];
  return total;
}

void positions_of_true(int64_t* out, int64_t count, const bool* flags, Positions sizes) {
  const int64_t rank = std::ssize(sizes);
  if (rank == 0) return;
  int64_t outer[max_rank] = {};
  for (const int64_t* end = out + count * rank; out != end; flags += sizes.back()) {
    // Every position is written and only a true one is kept, since a branch on a mask is seldom predicted.
    for (int64_t i = 0; i < sizes.back() && out != end; out += flags[i++] * rank) {
      for (int64_t dim = 0; dim < rank - 1; ++dim) out[dim] = outer[dim];
      out[rank - 1] = i;
    }
    for (int64_t dim = rank - 2; dim >= 0 && ++outer[dim] == sizes[dim]; --dim) outer[dim] = 0;
  }
}

}  // namespace topcell::kernels

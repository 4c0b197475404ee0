#include "kernels/families/losses.h"

#include <algorithm>
#include <numeric>

#include "kernels/families/careful.h"
#include "kernels/families/softmax.h"
#include "kernels/layout/map.h"
#include "kernels/machine/scratch.h"
#include "kernels/machine/threads.h"

namespace topcell::kernels {
namespace {

// So many elements stay in the first cache between the passes over them.
constexpr int64_t block_size = 4096;

template <class T>
void multiply(T* elements, int64_t count, T factor) {
  static const int function = find_map("mul");
  const void* operands[] = {elements, &factor};
  map_loop(function, dtype_of<T>)(elements, operands, 0b10, count);
}

template <class T>
class ClassLines {
 public:
  explicit ClassLines(const ClassLoss& loss) : loss_(loss) {}

  void forward(T* out) const {
    const Scratch memory(loss_.summed ? count_ * sizeof(T) : 0);
    T* losses = loss_.summed ? memory.as<T>() : out;
    for_blocks([&](int64_t first, Lines block) { pick(losses, first, block); });
    if (!loss_.summed) return;
    *out = careful_quotient<T>([&](auto zero) { return std::accumulate(losses, losses + count_, zero); }, divisor());
  }

  // factor * (softmax(logits) - one_hot), or for log-probabilities -factor * one_hot
  void gradient(T* d_scores, const T* d_out) const {
    const T shared = loss_.summed ? static_cast<T>(*d_out / divisor()) : 0;
    for_blocks([&](int64_t first, Lines block) {
      T* d_block = d_scores + first * slice_;
      if (loss_.of_logits) {
        softmax(d_block, scores_ + first * slice_, block);
      } else {
        std::fill_n(d_block, block.outer * slice_, T{0});
      }
      for_lines(first, block, [&](int64_t line, int64_t start, int64_t target) {
        const T factor = target == loss_.ignored ? 0 : weight(target) * (loss_.summed ? shared : d_out[line]);
        if (loss_.of_logits) scale(d_block + start, factor);
        if (target != loss_.ignored) d_block[start + target * block.inner] -= factor;
      });
    });
  }

 private:
  T weight(int64_t target) const { return loss_.weights ? static_cast<const T*>(loss_.weights)[target] : 1; }

  double divisor() const {
    if (!loss_.averaged) return 1;
    return std::accumulate(loss_.targets, loss_.targets + count_, 0.0, [&](double total, int64_t target) {
      return target == loss_.ignored ? total : total + weight(target);
    });
  }

  // Calls `body(first outer position, lines)`.
  template <class Body>
  void for_blocks(const Body& body) const {
    const Lines& all = loss_.lines;
    if (count_ == 0) return;
    for_ranges(all.outer, block_size / (slice_ + 1) + 1, 0.5 * static_cast<double>(all.outer * slice_),
               [&](int64_t begin, int64_t end) { body(begin, Lines{all.dtype, end - begin, all.length, all.inner}); });
  }

  // Calls `body(line, its first element within the block, target)`.
  template <class Body>
  void for_lines(int64_t first, const Lines& block, const Body& body) const {
    for (int64_t outer = 0, line = first * block.inner; outer < block.outer; ++outer) {
      for (int64_t i = 0; i < block.inner; ++i, ++line) body(line, outer * slice_ + i, loss_.targets[line]);
    }
  }

  void pick(T* losses, int64_t first, const Lines& block) const {
    const Scratch memory(loss_.of_logits ? block.outer * slice_ * sizeof(T) : 0);
    if (loss_.of_logits) log_softmax(memory.as<T>(), scores_ + first * slice_, block);
    const T* logs = loss_.of_logits ? memory.as<T>() : scores_ + first * slice_;
    for_lines(first, block, [&](int64_t line, int64_t start, int64_t target) {
      const bool counts = target != loss_.ignored && weight(target) != 0;
      losses[line] = counts ? -logs[start + target * block.inner] * weight(target) : 0;
    });
  }

  // A factor of 0 gives zeros, even for logits that have no softmax.
  void scale(T* line, T factor) const {
    const Lines& all = loss_.lines;
    if (all.inner == 1 && factor != 0) return multiply(line, all.length, factor);
    for (int64_t i = 0; i < all.length; ++i) line[i * all.inner] = factor == 0 ? 0 : line[i * all.inner] * factor;
  }

  const ClassLoss& loss_;
  const T* scores_ = static_cast<const T*>(loss_.scores);
  const int64_t slice_ = loss_.lines.length * loss_.lines.inner;
  const int64_t count_ = loss_.lines.outer * loss_.lines.inner;
};

// Separate sums let the compiler use vectors without reordering anything.
template <class T>
double squared_distance(const T* a, const T* b, int64_t count) {
  constexpr int64_t ways = 16;
  T sums[ways] = {};
  const auto add = [&](int64_t first, int64_t width) {
    for (int64_t i = 0; i < width; ++i) sums[i] += (a[first + i] - b[first + i]) * (a[first + i] - b[first + i]);
  };
  for (int64_t first = 0; first + ways <= count; first += ways) add(first, ways);
  add(count - count % ways, count % ways);
  return std::accumulate(sums, sums + ways, 0.0);
}

template <class T>
Wider<T> careful_squared_distance(const Differences& d) {
  Wider<T> sum = 0;
  for (int64_t i = 0; i < d.count; ++i) {
    const Wider<T> difference = Wider<T>{static_cast<const T*>(d.a)[i]} - static_cast<const T*>(d.b)[i];
    sum += difference * difference;
  }
  return sum;
}

// Calls `body(begin, a, b, count)` for each block, with pointers of their type to its first elements.
template <class Body>
void for_difference_blocks(const Differences& d, const Body& body) {
  with_float_type(d.dtype, [&]<class T>() {
    for_ranges(d.count, block_size, static_cast<double>(d.count) / 4, [&](int64_t begin, int64_t end) {
      body(begin, static_cast<const T*>(d.a) + begin, static_cast<const T*>(d.b) + begin, end - begin);
    });
  });
}

}  // namespace

void class_loss(const ClassLoss& loss, void* out) {
  with_float_type(loss.lines.dtype, [&]<class T>() { ClassLines<T>(loss).forward(static_cast<T*>(out)); });
}

void class_loss_gradient(const ClassLoss& loss, void* d_scores, const void* d_out) {
  with_float_type(loss.lines.dtype, [&]<class T>() {
    ClassLines<T>(loss).gradient(static_cast<T*>(d_scores), static_cast<const T*>(d_out));
  });
}

void sum_squares(const Differences& differences, void* out, double divisor) {
  const int64_t blocks = (differences.count + block_size - 1) / block_size;
  const Scratch memory(blocks * sizeof(double));
  auto* sums = memory.as<double>();
  for_difference_blocks(differences, [&](int64_t begin, const auto* a, const auto* b, int64_t count) {
    sums[begin / block_size] = squared_distance(a, b, count);
  });
  const double total = std::accumulate(sums, sums + blocks, 0.0);
  with_float_type(differences.dtype, [&]<class T>() {
    *static_cast<T*>(out) =
        static_cast<T>(std::isinf(total) ? careful_squared_distance<T>(differences) / divisor : total / divisor);
  });
}

void scale_differences(const Differences& differences, void* out, double factor) {
  static const int function = find_map("sub");
  const MapLoop subtract = map_loop(function, differences.dtype);
  for_difference_blocks(differences, [&]<class T>(int64_t begin, const T* a, const T* b, int64_t count) {
    T* to = static_cast<T*>(out) + begin;
    const void* operands[] = {a, b};
    subtract(to, operands, 0, count);
    multiply(to, count, static_cast<T>(factor));
  });
}

}  // namespace topcell::kernels

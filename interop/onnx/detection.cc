// Ops on boxes. The host reads their corners, which get no gradient.

#include <topcell/creation.h>
#include <topcell/ops.h>

#include <algorithm>
#include <cmath>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"

namespace topcell::onnx {
namespace {

struct Interval {
  float begin, end;

  float length() const { return end - begin; }
  float overlap(Interval other) const { return std::max(std::min(end, other.end) - std::max(begin, other.begin), 0.F); }
};

struct Box {
  /// From two corners, or from the centre and the sizes.
  Box(const float* numbers, bool is_centred) : sides{side(numbers, is_centred), side(numbers + 1, is_centred)} {}

  static Interval side(const float* numbers, bool is_centred) {
    const float a = numbers[0], b = numbers[2];
    return is_centred ? Interval{a - b / 2, a + b / 2} : Interval{std::min(a, b), std::max(a, b)};
  }
  float area() const { return sides[0].length() * sides[1].length(); }
  float intersection_over_union(const Box& other) const {
    const float common = sides[0].overlap(other.sides[0]) * sides[1].overlap(other.sides[1]);
    return common > 0 ? common / (area() + other.area() - common) : 0;
  }

  Interval sides[2];
};

/// [bins, size]: what each entry adds to the mean of each bin's bilinear samples. With `samples` 0 there is about one
/// for each entry. A sample that lies more than one entry outside counts as 0.
Tensor bin_weights(Interval span, int64_t bins, int64_t samples, int64_t size, DType dtype) {
  const double width = span.length() / static_cast<double>(bins);
  op::require(std::abs(width) <= INT32_MAX, "a region's corners must be finite");
  if (samples == 0) samples = std::max<int64_t>(static_cast<int64_t>(std::ceil(static_cast<float>(width))), 1);
  const Tensor steps = reshape(arange(bins * samples, {float64}), {bins, samples});
  const Tensor at = (steps + 0.5) * (width / static_cast<double>(samples)) + span.begin;
  const Tensor is_inside = (at >= -1) & (at <= size);
  const Tensor position = clamp(at, 0, size - 1);
  const Tensor below = floor(position), upper_share = position - below;
  const Tensor index = to(cat({below, minimum(below + 1, size - 1)}, 1), int64);
  const Tensor shares = cat({(1 - upper_share) * is_inside, upper_share * is_inside}, 1) / samples;
  return to(scatter_add(zeros({bins, size}, {float64}), 1, index, shares), dtype);
}

}  // namespace

Operator bind_non_max_suppression(NodeReader& node) {
  return [is_centred = node.flag("center_point_box")](const Operands& in) -> Tensors {
    op::require(in[0].rank() == 3 && in[1].rank() == 3, "the boxes and the scores need 3 dimensions");
    const Ints shape = setting(in[1], "the scores").shape();
    op::require(in[0].shape() == Ints{shape[0], shape[2], 4}, "{} are not the boxes of {}", in[0], in[1]);
    const std::vector<float> corners = setting(in[0], "the boxes").to_vector<float>();
    const std::vector<float> scores = in[1].to_vector<float>();
    const int64_t most = in.has(2) ? setting(in[2], "the count").item<int64_t>() : 0;
    const float most_overlap = in.has(3) ? setting(in[3], "a threshold").item<float>() : 0;
    const float least_score = in.has(4) ? setting(in[4], "a threshold").item<float>() : -INFINITY;
    std::vector<int64_t> chosen;
    for (int64_t first = 0; first < std::ssize(scores); first += shape[2]) {
      const int64_t row = first / shape[2], sample = row / shape[1];
      std::vector<int64_t> order;
      for (int64_t i = 0; i < shape[2]; ++i) {
        if (scores[first + i] > least_score) order.push_back(i);
      }
      std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(-scores[first + i], i); });
      std::vector<Box> kept;
      for (const int64_t i : order) {
        if (std::ssize(kept) >= most) break;
        const Box box(&corners[4 * (sample * shape[2] + i)], is_centred);
        const auto hides_it = [&](const Box& better) { return better.intersection_over_union(box) > most_overlap; };
        if (std::ranges::any_of(kept, hides_it)) continue;
        kept.push_back(box);
        chosen.insert(chosen.end(), {sample, row % shape[1], i});
      }
    }
    return tensor(chosen, {chosen.size() / 3, 3});
  };
}

// A mean of bilinear samples on a grid is a product with one matrix on each side.
Operator bind_roi_align(NodeReader& node) {
  node.choice("mode", {"avg"});
  const bool is_shifted = node.opset >= 16 && node.choice("coordinate_transformation_mode",
                                                          {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const int64_t height = node.integer("output_height", 1), width = node.integer("output_width", 1);
  const int64_t samples = node.integer("sampling_ratio", 0);
  op::require(std::min(height, width) > 0 && samples >= 0 && std::max({height, width, samples}) <= INT32_MAX,
              "the output's sizes or sampling_ratio are out of range");
  return [=, scale = static_cast<float>(node.real("spatial_scale", 1))](const Operands& in) -> Tensors {
    const std::vector<float> corners = setting(in[1], "the regions").to_vector<float>();
    const Ints images = setting_list(in[2], "the regions");
    op::require(in[0].rank() == 4 && in[1].shape() == Ints{images.size(), 4}, "needs images, and 4 numbers a region");
    const auto weights = [&](size_t corner, int64_t bins, int dim) {
      const float shift = is_shifted ? 0.5F : 0;
      Interval span{corners[corner] * scale - shift, corners[corner + 2] * scale - shift};
      if (!is_shifted) span.end = std::max(span.end, span.begin + 1);
      return bin_weights(span, bins, samples, in[0].size(dim), in[0].dtype());
    };
    if (images.empty()) return zeros({0, in[0].size(1), height, width}, {in[0].dtype()});
    Tensors regions;
    for (size_t i = 0; i < images.size(); ++i) {
      const Tensor rows = weights(4 * i + 1, height, 2), columns = weights(4 * i, width, 3);
      regions.push_back(matmul(rows, linear(select(in[0], 0, images[i]), columns)));
    }
    return stack(regions);
  };
}

}  // namespace topcell::onnx

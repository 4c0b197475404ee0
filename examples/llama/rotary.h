#pragma once

// Rotary positions. Features i and i + head_dim / 2 of a head are a point in a plane, which is turned by the token's
// position times that pair's frequency. The product of a query and a key then depends on their distance alone.

#include <topcell/topcell.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "llama/config.h"

namespace tc = topcell;

/// The radians by which each pair turns from one token to the next, in a sequence of `length` tokens.
inline tc::Tensor frequencies(const Rope& rope, double head_dim, double length) {
  const tc::Tensor pairs = tc::arange(head_dim / 2, {tc::float64});
  const auto with_base = [&](double theta) { return tc::pow(theta, -2 * pairs / head_dim); };
  tc::Tensor plain = with_base(rope.theta);
  const auto slowed_by = [&](const tc::Tensor& share) {
    return plain + tc::clamp(share, 0, 1) * (plain / rope.factor - plain);
  };
  const double turns_per_radian = rope.original_context / (2 * std::numbers::pi);

  switch (rope.scaling) {
    case Rope::Scaling::linear: return plain / rope.factor;
    case Rope::Scaling::dynamic: {
      const double stretch = 1 + rope.factor * std::max(length / rope.original_context - 1, 0.0);
      return with_base(rope.theta * std::pow(stretch, head_dim / (head_dim - 2)));
    }
    case Rope::Scaling::llama3:
      return slowed_by((rope.many_turns - plain * turns_per_radian) / (rope.many_turns - rope.few_turns));
    case Rope::Scaling::yarn: {
      const auto pair_with = [&](double turns) {
        return head_dim / 2 * std::log(turns_per_radian / turns) / std::log(rope.theta);
      };
      const double fast = pair_with(rope.many_turns), slow = pair_with(rope.few_turns);
      const double first = std::max(rope.truncate ? std::floor(fast) : fast, 0.0);
      const double last = std::min(rope.truncate ? std::ceil(slow) : slow, head_dim - 1);
      return slowed_by((pairs - first) / (last == first ? 1e-3 : last - first));
    }
    default: return plain;
  }
}

/// Turns the heads of the tokens at positions [start, end).
class Rotation {
 public:
  Rotation(const Config& config, int64_t start, int64_t end) {
    const tc::Tensor angles = tc::arange(start, end).unsqueeze(1) * frequencies(config.rope, config.head_dim, end);
    cos_ = (config.rope.attention_factor * tc::cos(angles)).to(tc::float32);
    sin_ = (config.rope.attention_factor * tc::sin(angles)).to(tc::float32);
  }

  /// Of [..., time, head_dim].
  tc::Tensor operator()(const tc::Tensor& heads) const {
    const tc::Tensors halves = tc::chunk(heads, 2, -1);
    const tc::Tensor x = halves[0], y = halves[1];
    return tc::cat({x * cos_ - y * sin_, x * sin_ + y * cos_}, -1);
  }

 private:
  tc::Tensor cos_, sin_;
};

#include "kernels/families/attention.h"

#include "tests/kernels/float_array.h"

namespace topcell::kernels {
namespace {

struct Case {
  int64_t heads, queries, keys, width, value_width;
  bool causal;
  double scale = 0.3;
  int64_t all_queries = 2 * heads * queries, all_keys = 2 * heads * keys;
  Numbers q = random_numbers(all_queries * width, 1), k = random_numbers(all_keys * width, 2);
  Numbers v = random_numbers(all_keys * value_width, 3), d_out = random_numbers(all_queries * value_width, 4);
};

Numbers reference(const Case& c) {
  Numbers out(c.d_out.size()), log_sums, dq(c.q.size()), dk(c.k.size()), dv(c.v.size());
  const auto dot = [](const Numbers& a, int64_t i, const Numbers& b, int64_t j, int64_t n) {
    return std::inner_product(a.data() + i * n, a.data() + (i + 1) * n, b.data() + j * n, 0.0);
  };
  const auto add = [](Numbers& to, int64_t i, double factor, const Numbers& from, int64_t j, int64_t n) {
    for (int64_t e = 0; e < n; ++e) to[i * n + e] += factor * from[j * n + e];
  };
  for (int64_t i = 0; i < c.all_queries; ++i) {
    const int64_t first = i / c.queries * c.keys, seen = c.causal ? std::min(c.keys, i % c.queries + 1) : c.keys;
    Numbers weights(seen);
    for (int64_t j = 0; j < seen; ++j) weights[j] = std::exp(c.scale * dot(c.q, i, c.k, first + j, c.width));
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    log_sums.push_back(std::log(sum));
    for (int64_t j = 0; j < seen; ++j) add(out, i, weights[j] / sum, c.v, first + j, c.value_width);
    const double mean = dot(c.d_out, i, out, i, c.value_width);
    for (int64_t j = 0; j < seen; ++j) {
      const double d_score = c.scale * weights[j] / sum * (dot(c.d_out, i, c.v, first + j, c.value_width) - mean);
      add(dq, i, d_score, c.k, first + j, c.width);
      add(dk, first + j, d_score, c.q, i, c.width);
      add(dv, first + j, weights[j] / sum, c.d_out, i, c.value_width);
    }
  }
  return joined({out, log_sums, dq, dk, dv});
}

Numbers run(const Case& c, DType dtype, Storage inputs, Storage results) {
  const Extents of_q{2, c.heads, c.queries, c.width}, of_k{2, c.heads, c.keys, c.width};
  const Extents of_v{2, c.heads, c.keys, c.value_width}, of_out{2, c.heads, c.queries, c.value_width};
  FloatArray q(dtype, of_q, c.q, inputs), k(dtype, of_k, c.k, inputs), v(dtype, of_v, c.v, inputs);
  FloatArray dq(dtype, of_q, {}, results), dk(dtype, of_k, {}, results), dv(dtype, of_v, {}, results);
  FloatArray out(dtype, of_out, {}, results), d_out(dtype, of_out, c.d_out, inputs), log_sums(dtype, {c.all_queries});
  const Attention attention{q.view(), k.view(), v.view(), out.view(), log_sums.data(), c.scale, c.causal};
  attend(attention);
  attend_gradient(attention, dq.view(), dk.view(), dv.view(), d_out.view());
  return joined({out.values(), log_sums.values(), dq.values(), dk.values(), dv.values()});
}

void check(const Case& c, double roundings = 50) {
  SCOPED_TRACE(testing::Message() << c.queries << " queries, " << c.keys << " keys, causal " << c.causal);
  expect_everywhere(reference(c), roundings, [&](DType dtype) {
    Numbers plain = run(c, dtype, Storage::rows, Storage::rows);
    EXPECT_TRUE(same_bits(plain, run(c, dtype, Storage::reversed_with_gaps, Storage::padded_rows)));
    return plain;
  });
}

TEST(Attention, MatchesTheDefinitionWithItsGradient) {
  for (const bool causal : {false, true}) {
    check({3, 70, 70, 32, 32, causal});
    check({1, 33, 81, 5, 19, causal});
    check({1, 81, 33, 40, 1, causal});
    check({2, 1, 600, 35, 8, causal});
    check({1, 5, 1, 1, 3, causal});
  }
}

TEST(Attention, LargeScoresDoNotOverflow) { check({1, 20, 20, 8, 8, true, 60}, 2e4); }

TEST(Attention, EmptySizes) {
  check({0, 3, 3, 4, 4, false});
  check({1, 0, 3, 4, 4, true});
  check({1, 3, 0, 4, 4, true});
  check({1, 3, 3, 0, 4, false});
  check({1, 3, 3, 4, 0, false});
}

TEST(Attention, OnlyMinusInfinityGivesZerosAndNanSpreads) {
  expect_everywhere({0, NAN, -INFINITY, NAN}, 0, [](DType dtype) {
    FloatArray q(dtype, {2, 1}, {-INFINITY, NAN}), k(dtype, {2, 1}, {1, 2}), out(dtype, {2, 1}), log_sums(dtype, {2});
    attend({q.view(), k.view(), k.view(), out.view(), log_sums.data(), 1, false});
    return joined({out.values(), log_sums.values()});
  });
}

}  // namespace
}  // namespace topcell::kernels

#include "kernels/families/product.h"

#include "tests/kernels/float_array.h"

namespace topcell::kernels {
namespace {

void add_product(double* out, const double* a, const double* b, int64_t m, int64_t n, int64_t k) {
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t p = 0; p < k; ++p) {
      for (int64_t j = 0; j < n; ++j) out[i * n + j] += a[i * k + p] * b[p * n + j];
    }
  }
}

void check_every_layout(int64_t m, int64_t n, int64_t k) {
  SCOPED_TRACE(testing::Message() << m << " x " << n << " x " << k);
  const Numbers a = random_numbers(m * k, 1), b = random_numbers(k * n, 2);
  Numbers expected(m * n);
  add_product(expected.data(), a.data(), b.data(), m, n, k);
  expect_everywhere(expected, 4 + k, [&](DType dtype) {
    const auto run = [&](Storage of_a, Storage of_b) {
      FloatArray out(dtype, {m, n});
      product(out.view(), FloatArray(dtype, {m, k}, a, of_a).view(), FloatArray(dtype, {k, n}, b, of_b).view());
      return out.values();
    };
    using enum Storage;
    Numbers plain = run(rows, rows);
    EXPECT_TRUE(same_bits(plain, run(rows, columns)));
    EXPECT_TRUE(same_bits(plain, run(columns, padded_rows)));
    EXPECT_TRUE(same_bits(plain, run(reversed_with_gaps, reversed_with_gaps)));
    return plain;
  });
}

TEST(Product, EveryTileShape) {
  for (int64_t m = 1; m <= 13; ++m) {
    for (const int64_t n : {1, 3, 8, 16, 23, 32, 41, 64, 67}) check_every_layout(m, n, 1 + (m + n) % 11);
  }
}

TEST(Product, SeveralBlocksOfEachExtent) {
  check_every_layout(301, 19, 70);
  check_every_layout(29, 277, 35);
  check_every_layout(7, 21, 1100);
  check_every_layout(199, 5, 380);
  check_every_layout(61, 150, 530);
  check_every_layout(101, 140, 390);
}

TEST(Product, MatrixTimesVector) {
  for (const int64_t k : {31, 32, 64, 77, 200}) {
    for (const int64_t n : {1, 5, 35}) {
      check_every_layout(1, n, k);
      check_every_layout(n, 1, k);
    }
  }
  check_every_layout(1, 1100, 45);
  check_every_layout(3, 1, 9001);
}

TEST(Product, TinyAndNarrow) {
  for (const int64_t n : {1, 2, 3, 4, 5}) {
    for (const int64_t k : {1, 4, 8, 300}) {
      for (const int64_t m : {1, 2, 5, 41}) check_every_layout(m, n, k);
    }
  }
  check_every_layout(1100, 1, 7);
  check_every_layout(300, 2, 260);
}

TEST(Product, FewRowsOfAWideMatrix) {
  check_every_layout(2, 400, 410);
  check_every_layout(7, 1030, 50);
}

TEST(Product, EmptySizes) {
  check_every_layout(0, 3, 2);
  check_every_layout(3, 0, 2);
  check_every_layout(3, 2, 0);
  check_every_layout(1, 70, 0);
}

TEST(Product, BiasAndAccumulatorJoinTheFinishedProduct) {
  for (const Extents& sizes : {Extents{7, 83, 9},
                               {7, 83, 600},
                               {1, 19, 70},
                               {19, 1, 70},
                               {2, 1, 5000},
                               {3, 5, 0},
                               {50, 1, 3},
                               {9, 2, 200},
                               {3, 400, 410}}) {
    const int64_t m = sizes[0], n = sizes[1], k = sizes[2];
    const Numbers bias = random_numbers(n, 3), old = random_numbers(m * n, 4);
    expect_everywhere(Numbers(3 * m * n), 0, [&](DType dtype) {
      FloatArray a(dtype, {m, k}, random_numbers(m * k, 1)), b(dtype, {k, n}, random_numbers(k * n, 2));
      FloatArray plain(dtype, {m, n}), row(dtype, {n}, bias);
      product(plain.view(), a.view(), b.view());
      const auto rounded = [&](double x) { return dtype == float32 ? static_cast<float>(x) : x; };
      Numbers errors;
      for (const ProductOptions options : {ProductOptions{row.data(), false}, {nullptr, true}, {row.data(), true}}) {
        FloatArray out(dtype, {m, n}, old);
        product(out.view(), a.view(), b.view(), options);
        const Numbers actual = out.values(), finished = plain.values();
        for (int64_t i = 0; i < m * n; ++i) {
          const double biased = rounded(finished[i] + (options.bias ? bias[i % n] : 0));
          errors.push_back(actual[i] - rounded(biased + (options.accumulate ? old[i] : 0)));
        }
      }
      return errors;
    });
  }
}

TEST(Product, ALargeTransposedLeftFactorKeepsTheBiasInPlace) {
  const int64_t m = 110, n = 300, k = 390;
  const Numbers x = random_numbers(m * k, 1), y = random_numbers(k * n, 2), old = random_numbers(m * n, 3);
  for_each_isa([&] {
    FloatArray b(float32, {k, n}, y), bias(float32, {n}, random_numbers(n, 4));
    const auto run = [&](Storage storage) {
      FloatArray out(float32, {m, n}, old);
      product(out.view(), FloatArray(float32, {m, k}, x, storage).view(), b.view(), {bias.data(), true});
      return out.values();
    };
    EXPECT_TRUE(same_bits(run(Storage::rows), with_threads(1, [&] { return run(Storage::columns); })));
  });
}

TEST(Product, BatchesBroadcast) {
  const int64_t m = 17, n = 33, k = 40, outer = 5, inner = 31;
  for (const Extents& b_sizes : {Extents{outer, inner, k, n}, {inner, k, n}, {outer, 1, k, n}, {k, n}}) {
    const Numbers a = random_numbers(inner * m * k, 1), b = random_numbers(count_of(b_sizes), 2);
    const int64_t b_inner = b_sizes.size() > 2 ? b_sizes.end()[-3] : 1, b_count = count_of(b_sizes) / (k * n);
    Numbers expected(outer * inner * m * n);
    for (int64_t i = 0; i < outer * inner; ++i) {
      const int64_t of_b = (i / inner * b_inner + i % b_inner) % b_count;
      add_product(&expected[i * m * n], &a[i % inner * m * k], &b[of_b * k * n], m, n, k);
    }
    expect_everywhere(expected, k, [&](DType dtype) {
      FloatArray out(dtype, {outer, inner, m, n});
      product(out.view(), FloatArray(dtype, {1, inner, m, k}, a).view(), FloatArray(dtype, b_sizes, b).view());
      return out.values();
    });
  }
}

TEST(Product, IntegersWrap) {
  const int64_t sizes[] = {2, 2}, by_rows[] = {2, 1}, by_columns[] = {1, 2};
  const auto check = [&]<class T>(T) {
    const T top = std::numeric_limits<T>::max();
    T a[] = {top, 1, 2, 3}, b[] = {2, 5, 0, 1}, bias[] = {1, 2}, out[] = {10, 20, 30, 40};
    product({out, dtype_of<T>, 2, sizes, by_rows}, {a, dtype_of<T>, 2, sizes, by_rows},
            {b, dtype_of<T>, 2, sizes, by_columns}, {bias, true});
    EXPECT_EQ(std::vector(out, out + 4), (std::vector<T>{14, 23, 50, 45}));
  };
  check(uint8_t{});
  check(int32_t{});
  check(int64_t{});
}

}  // namespace
}  // namespace topcell::kernels

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <bit>

#include "kernels/families/reduce.h"
#include "kernels/layout/copy.h"
#include "kernels/layout/map.h"
#include "tests/kernels/float_array.h"

namespace topcell::kernels {
namespace {

using testing::ElementsAre;

constexpr Storage storages[] = {Storage::rows, Storage::columns, Storage::padded_rows, Storage::reversed_with_gaps};
const Extents strided_shapes[] = {{1, 1},    {3, 5},      {70, 3},       {33, 130}, {2, 9001},
                                  {4, 1, 6}, {3, 67, 10}, {2, 3, 2, 17}, {0, 4},    {2, 0, 3}};

// `shape` with size 1 in the dimensions whose bits are set.
Extents collapsed(Extents shape, unsigned dims) {
  for (size_t d = 0; d < shape.size(); ++d) shape[d] = dims >> d & 1 ? 1 : shape[d];
  return shape;
}

// For each element of `shape`, its place in the collapsed one.
Extents collapsed_places(const Extents& shape, unsigned dims) {
  Extents places = {0};
  for (size_t d = 0; d < shape.size(); ++d) {
    Extents longer;
    for (int64_t place : places) {
      for (int64_t i = 0; i < shape[d]; ++i) longer.push_back(dims >> d & 1 ? place : place * shape[d] + i);
    }
    places = longer;
  }
  return places;
}

// Calls `check(shape, dims)` for every set of dimensions of each shape.
void for_each_collapse(const std::function<void(const Extents&, unsigned)>& check) {
  for (const Extents& shape : strided_shapes) {
    for (unsigned dims = 0; dims < 1u << shape.size(); ++dims) {
      SCOPED_TRACE(testing::PrintToString(shape) + " dims " + std::to_string(dims));
      check(shape, dims);
    }
  }
}

TEST(Map, BroadcastsAnyStrides) {
  for_each_collapse([](const Extents& shape, unsigned dims) {
    const Numbers a = random_numbers(count_of(shape), 1), b = random_numbers(count_of(collapsed(shape, dims)), 2);
    Numbers expected;
    for (int64_t place : collapsed_places(shape, dims)) expected.push_back(float(a[expected.size()] - b[place]));
    for (Storage left : storages) {
      FloatArray x(float32, shape, a, left);
      for (Storage right : storages) {
        FloatArray y(float32, collapsed(shape, dims), b, right), out(float32, shape);
        map(map_loop(find_map("sub"), float32), out.view(), std::array{x.view(), y.view()});
        ASSERT_EQ(out.values(), expected);
      }
    }
  });
}

TEST(Map, RepeatsEitherOperandAlongShortRows) {
  for (const int64_t width : {8, 19, 49}) {
    const Extents shape = {30, width};
    for (unsigned dims = 0; dims < 16; ++dims) {
      const Extents left = collapsed(shape, dims % 4), right = collapsed(shape, dims / 4);
      const Numbers a = random_numbers(count_of(left), 1), b = random_numbers(count_of(right), 2);
      const Extents in_a = collapsed_places(shape, dims % 4), in_b = collapsed_places(shape, dims / 4);
      Numbers expected;
      for (size_t i = 0; i < in_a.size(); ++i) expected.push_back(a[in_a[i]] - b[in_b[i]]);
      expect_everywhere(expected, 1, [&](DType dtype) {
        FloatArray x(dtype, left, a), y(dtype, right, b), out(dtype, shape);
        map(map_loop(find_map("sub"), dtype), out.view(), std::array{x.view(), y.view()});
        return out.values();
      });
    }
  }
}

TEST(Map, ThreadsGiveTheSameBits) {
  const Extents shape = {3, 130, 257};
  const Numbers x = random_numbers(count_of(shape), 1);
  Numbers expected;
  for (double number : x) expected.push_back(std::sin(number));
  for (Storage storage : {Storage::rows, Storage::columns}) {
    expect_everywhere(expected, 1, [&](DType dtype) {
      FloatArray in(dtype, shape, x, storage), out(dtype, shape);
      map(map_loop(find_map("sin"), dtype), out.view(), std::array{in.view()});
      return out.values();
    });
  }
}

TEST(Copy, BroadcastsAndConvertsBetweenAnyStrides) {
  for_each_collapse([](const Extents& shape, unsigned dims) {
    const Numbers x = random_numbers(count_of(collapsed(shape, dims)), 1);
    Numbers expected;
    for (int64_t place : collapsed_places(shape, dims)) expected.push_back(x[place]);
    for (Storage from : storages) {
      FloatArray in(float32, collapsed(shape, dims), x, from);
      for (Storage to : storages) {
        for (DType dtype : {float32, float64}) {
          FloatArray out(dtype, shape, {}, to);
          copy(out.view(), in.view());
          ASSERT_EQ(out.values(), expected);
        }
      }
    }
  });
}

TEST(Copy, ReversesAndTransposesRowsOfEveryLength) {
  for (const int64_t length : {2, 3, 4, 5, 8, 9, 16, 17, 37, 128, 515}) {
    const Extents sizes = {length + 70, length};
    const Numbers x = random_numbers(count_of(sizes), 1);
    for (const Extents& strides : {Extents{length, -1}, {-length, 1}, {1, sizes[0]}, {1, -sizes[0]}}) {
      int64_t start = 0;
      for (int d = 0; d < 2; ++d) start -= std::min<int64_t>(strides[d], 0) * (sizes[d] - 1);
      Numbers expected;
      for (int64_t i = 0; i < count_of(sizes); ++i)
        expected.push_back(x[start + i / length * strides[0] + i % length * strides[1]]);
      expect_everywhere(expected, 0, [&](DType dtype) {
        FloatArray in(dtype, sizes, x), out(dtype, sizes);
        copy(out.view(), {in.view().as<char>() + start * item_size(dtype), dtype, 2, sizes.data(), strides.data()});
        return out.values();
      });
    }
  }
}

TEST(Copy, TakesWovenLinesApart) {
  for (const int64_t lines : {2, 3, 4}) {
    for (const int64_t length : {7, 8, 16, 37}) {
      const Numbers x = random_numbers(lines * length, 1);
      for (const int64_t taken : {int64_t{1}, lines}) {
        const Extents sizes = {taken, length}, strides = {1, lines};
        Numbers expected;
        for (int64_t i = 0; i < taken * length; ++i) expected.push_back(x[i / length + i % length * lines]);
        expect_everywhere(expected, 0, [&](DType dtype) {
          FloatArray in(dtype, {lines * length}, x), out(dtype, sizes);
          copy(out.view(), {in.data(), dtype, 2, sizes.data(), strides.data()});
          return out.values();
        });
      }
    }
  }
}

TEST(Copy, TakesAnyRangeOfABroadcastInput) {
  for_each_collapse([](const Extents& shape, unsigned dims) {
    const Numbers x = random_numbers(count_of(collapsed(shape, dims)), 1);
    const Extents places = collapsed_places(shape, dims);
    const int64_t total = count_of(shape);
    for (Storage storage : storages) {
      FloatArray in(float64, collapsed(shape, dims), x, storage), whole(float64, shape);
      for (const auto& [begin, end] : {std::pair(total / 7, total / 2), {0, total * 5 / 6}, {total / 3, total}}) {
        Numbers expected, actual(end - begin);
        for (int64_t i = begin; i < end; ++i) expected.push_back(x[places[i]]);
        copy_range(actual.data(), in.view(), whole.view(), begin, end - begin);
        ASSERT_EQ(actual, expected);
      }
    }
  });
}

TEST(Copy, PermutesEveryWay) {
  const Extents sizes = {5, 9, 3, 70}, strides = {9 * 3 * 70, 3 * 70, 70, 1};
  std::vector<int32_t> in(count_of(sizes)), out(in.size());
  std::iota(in.begin(), in.end(), 0);
  std::array order = {0, 1, 2, 3};
  do {
    Extents n, s;
    for (int d : order) n.push_back(sizes[d]), s.push_back(strides[d]);
    const Extents dense = {n[1] * n[2] * n[3], n[2] * n[3], n[3], 1};
    const View from{in.data(), int32, 4, n.data(), s.data()}, to{out.data(), int32, 4, n.data(), dense.data()};
    std::vector<int32_t> expected(in.size());
    for (size_t i = 0; i < in.size(); ++i) {
      for (int d = 0; d < 4; ++d) expected[i] += i / dense[d] % n[d] * s[d];
    }
    copy(to, from);
    ASSERT_EQ(out, expected);
    std::ranges::fill(out, -1);
    map(map_loop(find_map("abs"), int32), to, {&from, 1});
    ASSERT_EQ(out, expected);
  } while (std::ranges::next_permutation(order).found);
}

template <class To, class From>
std::vector<To> converted(DType to, DType from, std::vector<From> values) {
  const int64_t count = values.size(), stride = 1;
  std::vector<To> out(count);
  copy({out.data(), to, 1, &count, &stride}, {values.data(), from, 1, &count, &stride});
  return out;
}

TEST(Copy, RepeatsIntegersThatLookLikeASignallingNan) {
  const Extents sizes = {2, 20}, dense = {20, 1}, repeating = {1, 0};
  std::array<int32_t, 2> in = {0x7f800001, INT32_MIN};
  for_each_isa([&] {
    std::vector<int32_t> out(40), expected(20, in[0]);
    expected.resize(40, in[1]);
    copy({out.data(), int32, 2, sizes.data(), dense.data()}, {in.data(), int32, 2, sizes.data(), repeating.data()});
    EXPECT_EQ(out, expected);
  });
}

TEST(Copy, ConvertsEveryPair) {
  Numbers values(37);
  std::iota(values.begin(), values.end(), 0);
  const DType dtypes[] = {boolean, uint8, int32, int64, float16, bfloat16, float32, float64};
  for (DType from : dtypes) {
    for (DType to : dtypes) {
      Numbers expected = values;
      if (from == boolean || to == boolean) std::fill(expected.begin() + 1, expected.end(), 1);
      // Eight bytes an element hold any dtype.
      const auto middle = converted<int64_t>(to, from, converted<int64_t>(from, float64, values));
      EXPECT_EQ(converted<double>(float64, to, middle), expected) << int(from) << " to " << int(to);
    }
  }
}

TEST(Copy, FloatsSaturateInInt64) {
  const Numbers x = {NAN, 1e30, -INFINITY, -2.9, 300.5};
  EXPECT_THAT(converted<int64_t>(int64, float64, x), ElementsAre(0, INT64_MAX, INT64_MIN, -2, 300));
  EXPECT_THAT(converted<uint8_t>(uint8, float64, x), ElementsAre(0, 255, 0, 254, 44));
  EXPECT_THAT(converted<uint8_t>(boolean, float64, Numbers{NAN, -0.0, 0.25, 256}), ElementsAre(1, 0, 1, 1));
}

TEST(Copy, SixteenBitFloatsRoundToNearestEven) {
  for (const auto& [dtype, fraction_bits, bias] : {std::tuple(float16, 10, 15), std::tuple(bfloat16, 7, 127)}) {
    const int infinity = 0x7fff >> fraction_bits << fraction_bits, one = 1 << fraction_bits;
    const auto value_of = [=, bias = bias, bits = fraction_bits](int code) {
      return std::ldexp(code < one ? 2 * code : one + code % one, code / one - bias - bits);
    };
    std::vector<float> near, exact;
    std::vector<uint16_t> nearest, codes;
    for (int code = 0; code < infinity; ++code) {
      const float middle = (value_of(code) + value_of(code + 1)) / 2;
      near.insert(near.end(), {std::nextafter(middle, 0.f), -middle, std::nextafter(middle, INFINITY)});
      nearest.insert(nearest.end(), {uint16_t(code), uint16_t(0x8000 | (code + code % 2)), uint16_t(code + 1)});
      codes.push_back(0x8000 | code);
      exact.push_back(-value_of(code));
    }
    EXPECT_EQ(converted<uint16_t>(dtype, float32, near), nearest);
    EXPECT_EQ(converted<float>(float32, dtype, codes), exact);
    const std::vector<float> special = {-INFINITY, 3.4e38f, std::bit_cast<float>(0x7f800001)};
    EXPECT_THAT(converted<float>(float32, dtype, converted<uint16_t>(dtype, float32, special)),
                ElementsAre(-INFINITY, INFINITY, testing::IsNan()));
  }
}

Numbers reduced(Reduction reduction, FloatArray in, const Extents& shape, unsigned dims) {
  FloatArray out(in.view().dtype, collapsed(shape, dims));
  reduce(reduction, out.data(), in.view(), dims);
  return out.values();
}

Numbers naive_reduction(Reduction reduction, const Numbers& x, const Extents& shape, unsigned dims) {
  const int index = static_cast<int>(reduction);
  std::vector<long double> results(count_of(collapsed(shape, dims)), Numbers{0, 1, -INFINITY, INFINITY}[index]);
  const Extents places = collapsed_places(shape, dims);
  for (size_t i = 0; i < x.size(); ++i) {
    const long double a = results[places[i]], b = x[i], options[] = {a + b, a * b, a > b ? a : b, a < b ? a : b};
    results[places[i]] = options[index];
  }
  return {results.begin(), results.end()};
}

TEST(Reduce, MatchesNaiveLoopsOverAnyDimensions) {
  for_each_collapse([](const Extents& shape, unsigned dims) {
    for (Reduction reduction : {Reduction::sum, Reduction::prod, Reduction::max, Reduction::min}) {
      Numbers x = random_numbers(count_of(shape), 1);
      // Sums of eighths and products of signs are exact in any order.
      for (double& number : x) {
        if (reduction == Reduction::sum) number = std::round(number * 64) / 8;
        if (reduction == Reduction::prod) number = std::copysign(x.size() < 100 ? 2 : 1, number);
      }
      const FloatArray floats(float32, shape, x), doubles(float64, shape, x);
      expect_everywhere(naive_reduction(reduction, x, shape, dims), 0, [&](DType dtype) {
        return reduced(reduction, dtype == float32 ? floats : doubles, shape, dims);
      });
    }
  });
}

TEST(Reduce, BitsDoNotDependOnStridesOrThreads) {
  const Extents shape = {3, 301, 1100};
  const Numbers x = random_numbers(count_of(shape), 1);
  const FloatArray dense(float32, shape, x), turned(float32, shape, x, Storage::columns);
  for (unsigned dims = 1; dims < 8; ++dims) {
    const Numbers expected = with_threads(1, [&] { return reduced(Reduction::sum, dense, shape, dims); });
    EXPECT_EQ(with_threads(2, [&] { return reduced(Reduction::sum, turned, shape, dims); }), expected);
  }
}

TEST(Reduce, EveryLayoutGivesTheSameBits) {
  for (const Extents& shape : {Extents{9, 4200}, {530, 70}, {4200, 3}, {8300, 2}, {2, 1, 70, 19}}) {
    const Numbers x = random_numbers(count_of(shape), 1);
    for (unsigned dims = 1; dims < 1u << shape.size(); ++dims) {
      SCOPED_TRACE(testing::PrintToString(shape) + " dims " + std::to_string(dims));
      expect_everywhere(naive_reduction(Reduction::sum, x, shape, dims), x.size(), [&](DType dtype) {
        Numbers plain = reduced(Reduction::sum, {dtype, shape, x}, shape, dims);
        for (Storage storage : std::span(storages).subspan(1))
          EXPECT_TRUE(same_bits(plain, reduced(Reduction::sum, {dtype, shape, x, storage}, shape, dims)));
        return plain;
      });
    }
  }
}

TEST(Reduce, ExtremesHaveTheSameBitsInEveryLayout) {
  const Extents shape = {37, 70};
  Numbers zeros(count_of(shape), -0.0);
  zeros[1] = zeros[75] = 0;
  for (const Numbers& x : {random_numbers(count_of(shape), 1), zeros, Numbers(zeros.rbegin(), zeros.rend())}) {
    for (Reduction reduction : {Reduction::max, Reduction::min}) {
      expect_everywhere(naive_reduction(reduction, x, shape, 3), 0, [&](DType dtype) {
        Numbers plain = reduced(reduction, {dtype, shape, x}, shape, 3);
        for (Storage storage : storages)
          EXPECT_TRUE(same_bits(plain, reduced(reduction, {dtype, shape, x, storage}, shape, 3)));
        return plain;
      });
    }
  }
}

TEST(Reduce, ALongSumDoesNotStall) {
  const Extents sizes = {20'000'000, 2}, strides = {0, 0};
  float one = 1;
  std::array<float, 2> out;
  reduce(Reduction::sum, out.data(), {&one, float32, 2, sizes.data(), strides.data()}, 1);
  EXPECT_THAT(out, testing::Each(2e7f));
}

TEST(Reduce, ExtremesKeepNan) {
  const Extents shape = {70, 70};
  Numbers x = random_numbers(count_of(shape), 1);
  for (int i = 0; i < 70; ++i) x[i * 71] = NAN;
  for (Reduction reduction : {Reduction::max, Reduction::min}) {
    for (unsigned dims : {1, 2}) {
      expect_everywhere(Numbers(70, NAN), 0,
                        [&](DType dtype) { return reduced(reduction, {dtype, shape, x}, shape, dims); });
    }
  }
}

template <class T>
std::vector<T> reduced_integers(Reduction reduction, std::vector<T> x, unsigned dims, DType dtype = dtype_of<T>) {
  const Extents sizes = {2, 2}, strides = {2, 1};
  std::vector<T> out(2);
  reduce(reduction, out.data(), {x.data(), dtype, 2, sizes.data(), strides.data()}, dims);
  return out;
}

TEST(Reduce, IntegersWrapAndBoolsAreAnyAndAll) {
  EXPECT_THAT(reduced_integers<int64_t>(Reduction::sum, {INT64_MAX, 2, 1, -5}, 1), ElementsAre(INT64_MIN, -3));
  EXPECT_THAT(reduced_integers<int32_t>(Reduction::prod, {1 << 16, 1 << 16, 3, -5}, 2), ElementsAre(0, -15));
  EXPECT_THAT(reduced_integers<int32_t>(Reduction::max, {-4, -2, 3, -5}, 2), ElementsAre(-2, 3));
  EXPECT_THAT(reduced_integers<uint8_t>(Reduction::min, {255, 2, 254, 7}, 1), ElementsAre(254, 2));
  EXPECT_THAT(reduced_integers<uint8_t>(Reduction::max, {0, 0, 1, 0}, 2, boolean), ElementsAre(0, 1));
  EXPECT_THAT(reduced_integers<uint8_t>(Reduction::min, {1, 1, 1, 0}, 2, boolean), ElementsAre(1, 0));
}

}  // namespace
}  // namespace topcell::kernels

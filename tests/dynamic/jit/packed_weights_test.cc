#include <topcell/machine.h>

#include <thread>
#include <vector>

#include "tests/kernels/each_isa.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

/// The first call meets the weights, the second packs them, and the third finds them packed.
template <class Jitted, class Function>
void expect_as_unpacked(const Jitted& jitted, const Function& function, const Tensor& x) {
  const Tensor expected = function(x);
  for (int call = 0; call < 3; ++call) EXPECT_TRUE(same_bits(jitted(x), expected)) << "call " << call;
}

int64_t bytes_in_use() {
  release_pool();
  return pool_bytes();
}

TEST(PackedWeights, ChangeNoBitOfAProduct) {
  Draw draw;
  for (const DType dtype : {float32, float64}) {
    for (const Ints& shape : {Ints{3, 5}, {9, 70}, {64, 64}, {130, 800}, {333, 37}}) {
      SCOPED_TRACE(::testing::Message() << shape);
      const Tensor w = parameter(draw.reals(shape, -1, 1, dtype)), bias = draw.reals(shape[0], -1, 1, dtype);
      const auto both_ways = [&](const Tensor& x) { return matmul(linear(x, w, bias), w) + x; };
      const auto jitted = jit(both_ways);
      kernels::for_each_isa([&] {
        for (const int64_t rows : {1, 2, 13, 50}) {
          expect_as_unpacked(jitted, both_ways, draw.reals({rows, shape[1]}, -1, 1, dtype));
        }
      });
    }
  }
}

TEST(PackedWeights, ChangeNoBitOfAConvolution) {
  Draw draw;
  for (const Ints& shape : {Ints{20, 32, 3, 3}, {70, 32, 1, 2}, {32, 16, 3, 3}, {32, 1, 5, 5}, {2, 32, 3, 1}}) {
    SCOPED_TRACE(::testing::Message() << shape);
    const Tensor w = parameter(draw.reals(shape, -1, 1, float32));
    const Tensor bias = parameter(draw.reals(shape[0], -1, 1, float32));
    const auto there_and_back = [&](const Tensor& x) {
      const Tensor y = conv2d(x, w, bias, {.padding = 1, .groups = 32 / shape[1]});
      return conv_transpose2d(y, w, {}, {.padding = 1, .groups = 32 / shape[1]});
    };
    const auto jitted = jit(there_and_back);
    kernels::for_each_isa([&] {
      for (const int64_t side : {4, 12}) {
        expect_as_unpacked(jitted, there_and_back, draw.reals({1, 32, side, side}, -1, 1, float32));
        bias.copy_from(detach(bias) + 1);
      }
    });
  }
}

TEST(PackedWeights, FollowEveryKindOfWrite) {
  Draw draw;
  const Tensor w = parameter(draw.reals({40, 30})), x = draw.reals({5, 30});
  const auto layer = [&](const Tensor& input) { return linear(input, w); };
  const auto jitted = jit(layer);
  optim::SGD sgd(w, {.lr = 0.5});
  const std::function<void()> writes[] = {
      [&] { w.copy_from(draw.reals({40, 30})); },
      [&] { detach(w)[7].copy_from(draw.reals(30)); },
      [&] { sgd.step(Gradients(w, ones_like(w))); },
      [&] { w.write<double>().data()[3] = 9; },
  };
  for (const auto& write : writes) {
    expect_as_unpacked(jitted, layer, x);
    write();
  }
  expect_as_unpacked(jitted, layer, x);
}

TEST(PackedWeights, FollowAWriteWithinTheFunction) {
  Draw draw;
  const Tensor start = draw.reals({20, 20}), w = buffer(clone(start)), x = draw.reals({4, 20});
  const auto around_a_write = [&](const Tensor& input) {
    const Tensor before = linear(input, w);
    w.copy_from(-w);
    return before + 2 * linear(input, w);
  };
  const auto jitted = jit(around_a_write);
  for (int call = 0; call < 4; ++call) {
    const Tensor product = linear(x, w);
    EXPECT_TRUE(same_bits(jitted(x), product + 2 * -product));
  }
}

TEST(PackedWeights, AreNeverKeptOfAHostsMemory) {
  std::vector<double> elements(600, 1.0);
  const auto wrapped = [&] { return wrap(elements.data(), {20, 30}); };
  for (const Tensor& w : {parameter(wrapped()), promise_unchanged(wrapped())}) {
    const auto layer = [&](const Tensor& input) { return linear(input, w); };
    const auto jitted = jit(layer);
    for (double& element : std::span(elements).first(3)) {
      expect_as_unpacked(jitted, layer, ones({4, 30}, float64));
      element += 5;
    }
  }
}

TEST(PackedWeights, AreKeptOnlyWithoutATapeAndUntilTheyAreReplacedOrCleared) {
  constexpr int64_t weight_bytes = 512 * 512 * 4;
  const Tensor first = parameter(ones({512, 512})), second = parameter(ones({512, 512})), x = ones({2, 512});
  auto jitted = jit([](const Tensor& input, const Tensor& w) { return linear(input, w); });
  const auto copies_after_calls = [&, before = bytes_in_use()](const Tensor& w, int calls) {
    for (int call = 0; call < calls; ++call) jitted(x, w);
    return (bytes_in_use() - before) / weight_bytes;
  };
  {
    const Tape tape;
    EXPECT_EQ(copies_after_calls(first, 3), 0);
  }
  EXPECT_EQ(copies_after_calls(first, 1), 0);
  EXPECT_EQ(copies_after_calls(first, 3), 1);
  EXPECT_EQ(copies_after_calls(second, 3), 1);
  jitted.clear();
  EXPECT_EQ(copies_after_calls(second, 0), 0);
}

TEST(PackedWeights, AreFewForSlicesOfManyLengthsAndGoWithAWrite) {
  constexpr int64_t weight_bytes = 512 * 512 * 4;
  const Tensor table = parameter(ones({512, 512}));
  const auto scores = [&](const Tensor& x) { return linear(slice(x, 0, 0, 2), slice(table, 0, 0, size_of(x, 0))); };
  const auto jitted = jit(scores);
  const int64_t before = bytes_in_use();
  for (int64_t length = 512; length > 490; --length) expect_as_unpacked(jitted, scores, ones({length, 512}));
  EXPECT_EQ((bytes_in_use() - before) / weight_bytes, 4);
  table.copy_from(2);
  jitted(ones({500, 512}));
  EXPECT_EQ((bytes_in_use() - before) / weight_bytes, 0);
}

TEST(PackedWeights, LeaveALimitedPoolToTheProgram) {
  const Tensor w = parameter(ones({1024, 1024})), x = ones({2, 1024});
  const auto layer = [&](const Tensor& input) { return linear(input, w); };
  const auto jitted = jit(layer);
  set_pool_limit(bytes_in_use() + (6 << 20));
  expect_as_unpacked(jitted, layer, x);
  EXPECT_NO_THROW(clone(w));
  set_pool_limit(no_pool_limit);
}

TEST(PackedWeights, ServeSeveralThreadsAtOnce) {
  Draw draw;
  const Tensor weights[] = {parameter(draw.reals({90, 70})), parameter(draw.reals({90, 70}))};
  const Tensor x = draw.reals({6, 70});
  const auto jitted = jit([](const Tensor& input, const Tensor& w) { return linear(input, w); });
  std::vector<std::jthread> threads;
  for (const int which : {0, 1, 0}) {
    threads.emplace_back([&, &w = weights[which]] {
      const Tensor expected = linear(x, w);
      for (int call = 0; call < 200; ++call) ASSERT_TRUE(same_bits(jitted(x, w), expected));
    });
  }
}

}  // namespace
}  // namespace topcell::testing

// Tensors of more than 2^31 elements. They take 9 GB, so only a run by hand starts these: build/tests/large/large_test

#include <gmock/gmock.h>

#include <cstdlib>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;

constexpr int64_t edge = int64_t{1} << 31;
constexpr int64_t width = 1024;
constexpr int64_t rows = edge / width + 1000;
constexpr int64_t count = rows * width;

template <class T>
class Large : public ::testing::Test {
 protected:
  static constexpr DType dtype = dtype_of<T>;

  void TearDown() override { release_pool(); }

  /// Zeros, but for 1 at the edge and 2 at the end. Pages that nobody has written take no memory.
  static Tensor marked_zeros() {
    T* elements = static_cast<T*>(std::calloc(count, sizeof(T)));
    if (!elements) throw std::bad_alloc();
    elements[edge] = 1;
    elements[count - 1] = 2;
    return wrap(elements, count, {.deleter = [elements] { std::free(elements); }});
  }

  /// How many elements are not `value`, by a plain loop.
  static int64_t others(const Tensor& x, T value) {
    return count - std::count(x.data<T>(), x.data<T>() + count, value);
  }
};

using LargeTypes = ::testing::Types<uint8_t, float>;
TYPED_TEST_SUITE(Large, LargeTypes);

TYPED_TEST(Large, IsFilledAndSummed) {
  const Tensor x = full(count, 3, {this->dtype});
  EXPECT_EQ(this->others(x, 3), 0);
  // Every partial sum is three times a number of few bits, so float32 holds it exactly.
  EXPECT_EQ(sum(x).template item<int64_t>(), 3 * count);
  slice(x, 0, edge).copy_from(5);
  EXPECT_EQ(this->others(x, 5), edge);
  EXPECT_EQ(sum(x).template item<int64_t>(), 3 * edge + 5 * (count - edge));
  const Tensor matrix = reshape(x, {rows, width});
  EXPECT_THAT(doubles(narrow(sum(matrix, 1), 0, edge / width - 1, 2)), ElementsAre(3 * width, 5 * width));
  EXPECT_THAT(doubles(sum(matrix, 0)), ::testing::Each(3 * (rows - 1000) + 5 * 1000));
}

TYPED_TEST(Large, IsAddedAndSliced) {
  const Tensor x = this->marked_zeros();
  {
    const Tensor y = x + x;
    EXPECT_EQ(this->others(y, 0), 2);
    EXPECT_THAT(doubles(slice(y, 0, edge - 1, edge + 2)), ElementsAre(0, 2, 0));
    EXPECT_THAT(doubles(slice(y, 0, 0, count, edge)), ElementsAre(0, 2));
    EXPECT_THAT(doubles(y(Slice({}, {}, edge + 1 - count))), ::testing::Contains(4).Times(1));
    EXPECT_EQ(sum(y).template item<int64_t>(), 6);
  }
  const Tensor broadcast = reshape(x, {rows, width}) + full(width, 7, {this->dtype});
  EXPECT_EQ(this->others(broadcast, 7), 2);
  EXPECT_THAT(doubles(broadcast(-1, Slice(-2))), ElementsAre(7, 9));
}

}  // namespace
}  // namespace topcell::testing

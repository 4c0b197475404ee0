#include <gmock/gmock.h>

#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

/// The mistake must stand on the line of this call.
void expect_this_line(const std::function<void()>& mistake, int line = __builtin_LINE()) {
  const std::string message = whole_error_of(mistake);
  const std::string location = " (error_lines_test.cc:" + std::to_string(line) + ")";
  EXPECT_THAT(message, ::testing::EndsWith(location));
  EXPECT_EQ(message.find(location), message.rfind(location));
}

class ErrorLines : public ::testing::Test {
 protected:
  const Tensor x = ones({2, 3});
  const Tensor y = ones({4});
};

TEST_F(ErrorLines, FollowTheRule) {
  EXPECT_EQ(whole_error_of([&] { matmul({x, {"src/model.cc", 7}}, y); }),
            "matmul(float32[2, 3], float32[4]): inner sizes must match, but are 3 and 4 (model.cc:7)");
}

TEST_F(ErrorLines, OfFunctionsAndOperators) {
  expect_this_line([&] { x + y; });
  expect_this_line([&] { (x > 0) && (y > 0); });
  expect_this_line([&] { cat({x, y}); });
  expect_this_line([&] { cross_entropy(x, zeros({4}, int64)); });
  expect_this_line([&] { einsum("ij,j", x, y); });
  expect_this_line([&] { chunk<3>(x); });
  expect_this_line([&] { linalg::inv(x); });
  expect_this_line([&] { tensor(std::vector{1, 2, 3}, {2, 2}); });
  expect_this_line([&] { tensor({{1, 2}, {3}}, float64); });
}

TEST_F(ErrorLines, OfMethodsAndSubscripts) {
  expect_this_line([&] { x.matmul(y); });
  expect_this_line([&] { x.add(y); });
  expect_this_line([&] { x.clamp(y); });
  expect_this_line([&] { x.masked_fill(y > 0, 1); });
  expect_this_line([&] { x.reshape({5}); });
  expect_this_line([&] { x.sum(2); });
  expect_this_line([&] { x.split(2, 2); });
  expect_this_line([&] { x.chunk<3>(); });
  expect_this_line([&] { x[2]; });
  expect_this_line([&] { x(0, 3); });
  expect_this_line([&] { x.item<float>(); });
  expect_this_line([&] { x.copy_from(y); });
}

TEST_F(ErrorLines, OfLayers) {
  expect_this_line([&] { nn::Sequential(elu, nn::Linear(4, 2))(x); });
  expect_this_line([&] { nn::Conv2d(1, 2, 3)(x); });
  expect_this_line([&] { nn::LayerNorm({8})(x); });
  expect_this_line([&] { nn::BatchNorm1d(4)(x); });
  expect_this_line([&] { nn::LSTM(4, 2)(x); });
  expect_this_line([&] { nn::GRUCell(4, 2)(x); });
  expect_this_line([&] { nn::MultiheadAttention(4, 2)(x); });
  expect_this_line([&] { nn::TransformerEncoderLayer(4, 2)(x); });
}

TEST_F(ErrorLines, InsideAJittedFunctionAndACheckpoint) {
  expect_this_line([&] { jit([](const Tensor& a, const Tensor& b) { return a * b; })(x, y); });
  expect_this_line([&] { checkpoint([&](const Tensor& a) { return a * y; }, x); });
}

TEST_F(ErrorLines, AreNeverTheLibrarysOwn) {
  const std::string message = whole_error_of([&] { distributions::Normal(x, y).mean(); });
  EXPECT_THAT(message, ::testing::HasSubstr("broadcast"));
  EXPECT_THAT(message, ::testing::Not(::testing::ContainsRegex(R"(\.(cc|h):)")));
}

}  // namespace
}  // namespace topcell::testing

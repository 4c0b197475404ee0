#include <topcell/eigen.h>

#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using RowMajorXd = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <class Dense>
std::vector<double> row_by_row(const Dense& dense) {
  std::vector<double> elements;
  for (int i = 0; i < dense.rows(); ++i) {
    for (int j = 0; j < dense.cols(); ++j) elements.push_back(dense(i, j));
  }
  return elements;
}

template <class Dense>
void expect_shared(Dense&& dense, const Ints& shape) {
  const double* first = dense.data();
  const std::vector<double> elements = row_by_row(dense);
  const Tensor view = from_eigen(static_cast<Dense&&>(dense));
  EXPECT_EQ(view.shape(), shape);
  EXPECT_EQ(view.data<double>(), first);
  EXPECT_EQ(doubles(view), elements);
}

template <class Dense>
void expect_both_ways() {
  Dense dense{{1, 2, 3}, {4, 5, 6}};
  expect_shared(dense, {2, 3});
  expect_shared(dense.transpose(), {3, 2});
  expect_shared(dense.block(0, 1, 2, 2), {2, 2});
  expect_shared(dense.row(1), 3);
  expect_shared(dense.col(2), 2);

  const Tensor x = Draw().reals({4, 6});
  double backwards[] = {1, 2, 3, 4};
  for (const Tensor& view : {x, transpose(x), x(Slice(1, 3), Slice(1, {}, 2)), expand(x(0), {2, 6}), x(Slice(0, 0)),
                             wrap(backwards + 3, {2, 2}, {.strides = {-2, -1}})}) {
    const EigenMap<const Dense> map(view);
    EXPECT_EQ(map.data(), view.data<double>());
    EXPECT_EQ(row_by_row(Dense(map)), doubles(view));
  }
}

TEST(Eigen, MatricesAndArraysAreSharedBothWaysInEitherOrder) {
  expect_both_ways<Eigen::MatrixXd>();
  expect_both_ways<RowMajorXd>();
  expect_both_ways<Eigen::ArrayXXd>();
}

TEST(Eigen, VectorsHaveRankOne) {
  const Tensor x = tensor({{1, 2}, {3, 4}, {5, 6}}, {int32});
  const std::vector<double> column{2, 4, 6};
  EXPECT_EQ(row_by_row(EigenMap<const Eigen::VectorXi>(x(Slice(), 1))), column);
  EXPECT_EQ(row_by_row(EigenMap<const Eigen::RowVector3i>(x(Slice(), 1))), column);
  EXPECT_EQ(row_by_row(EigenMap<const Eigen::VectorXi>(x(Slice(), Slice(1)))), column);
  EXPECT_TRUE(same_bits(from_eigen(Eigen::Vector3i(2, 4, 6)), x(Slice(), 1)));
}

TEST(Eigen, TemporariesAreKeptAlive) {
  Eigen::MatrixXd matrix{{1, 2}, {3, 4}};
  const Tensor negated = from_eigen(-matrix);
  const double* elements = matrix.data();
  const Tensor taken = from_eigen(std::move(matrix));
  const EigenMap<const Eigen::MatrixXd> map(negated * 2);
  const Tensor same_size = zeros_like(negated);
  EXPECT_EQ(taken.data<double>(), elements);
  EXPECT_EQ(row_by_row(map), doubles(taken * -2));
  EXPECT_EQ(from_eigen(Eigen::MatrixXd(0, 3)).shape(), (Ints{0, 3}));
}

TEST(Eigen, AnOptimizerTrainsAMatrixInPlace) {
  Eigen::MatrixXd matrix{{1, 2, 3}, {4, 5, 6}};
  const Tensor weight = parameter(from_eigen(matrix));
  Tape tape;
  optim::SGD(weight, {.lr = 0.25}).step(tape.gradient(sum(square(weight)), weight));
  EXPECT_EQ(row_by_row(matrix), (std::vector{0.5, 1.0, 1.5, 2.0, 2.5, 3.0}));
  EXPECT_THAT(error_of([&] { from_eigen(std::as_const(matrix)).copy_from(0); }), ::testing::HasSubstr("constant"));
}

TEST(Eigen, TapesKnowOfAWriteThroughAMap) {
  const Tensor x = parameter(zeros({2, 2}, {float64}));
  Tape tape;
  const Tensor loss = sum(square(x));
  EigenMap<Eigen::MatrixXd>{x} = Eigen::MatrixXd{{1, 2}, {3, 4}};
  EXPECT_EQ(doubles(x), (std::vector{1.0, 2.0, 3.0, 4.0}));
  EXPECT_THAT(error_of([&] { tape.gradient(loss, x); }), ::testing::HasSubstr("written"));
}

TEST(Eigen, ATensorThatDoesNotFitIsAnError) {
  EXPECT_THAT(error_of([] { EigenMap<const Eigen::MatrixXd>(zeros({2, 2})); }), ::testing::HasSubstr("float64"));
  EXPECT_EQ(error_of([] { EigenMap<const Eigen::MatrixXd>(zeros(2, {float64})); }),
            "EigenMap(float64[2]): the tensor must have rank 2");
  EXPECT_EQ(error_of([] { EigenMap<const Eigen::RowVector3i>(zeros(2, {int32})); }),
            "EigenMap(int32[2]): the type's number of columns is 3, not 2");
}

}  // namespace
}  // namespace topcell::testing

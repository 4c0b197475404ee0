#include "checks.h"

namespace {

static_assert(tc::Element<float> && !tc::Element<char> && tc::dtype_of<int64_t> == tc::DType::int64);
static_assert(tc::max_rank >= 8 && tc::item_size(tc::bfloat16) == 2);
static_assert(tc::is_floating(tc::float16) && !tc::is_floating(tc::uint8));
static_assert(std::same_as<tc::Ints::value_type, int64_t> && std::same_as<tc::Tensors::value_type, tc::Tensor>);
static_assert(std::derived_from<tc::OutOfMemory, tc::Error> && std::derived_from<tc::Error, std::runtime_error>);

TEST(KeptTensors, DTypes) {
  EXPECT_EQ(tc::name_of(tc::boolean), "bool");
  EXPECT_EQ(tc::dtype_named("int32"), tc::int32);
  EXPECT_EQ(printed(tc::promote_types(tc::int64, tc::float64)), "float64");
  EXPECT_EQ(tc::Scalar(2.5).dtype(), tc::float64);
  EXPECT_EQ(tc::Scalar(2.5).as<int>(), 2);
}

TEST(KeptTensors, Lists) {
  tc::Ints shape{2, size_t{3}};
  shape.push_back(4);
  shape[0] = 1;
  EXPECT_TRUE(shape == tc::Ints(std::vector{1, 3, 4}));
  EXPECT_EQ(printed(shape), "[1, 3, 4]");
  const tc::Ints::const_iterator first = shape.begin();
  EXPECT_TRUE(!shape.empty() && first == shape.data() && shape.end() == first + shape.size());

  tc::Tensors list = tc::ones(1);
  list.push_back(tc::zeros(1));
  const tc::Tensors all = tc::join(list, tc::Tensors(std::vector{tc::scalar(2)}), tc::join({list}));
  const tc::Tensors::const_iterator last = all.end() - 1;
  EXPECT_TRUE(!all.empty() && all.size() == 5 && all.begin()->id() == list[0].id() && last->id() == list[1].id());
}

TEST(KeptTensors, Properties) {
  const tc::Tensor x = tc::tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}});
  EXPECT_TRUE(x.defined() && !tc::Tensor().defined() && x.is_contiguous());
  EXPECT_TRUE(x.dtype() == tc::float32 && x.rank() == 2 && x.size(-1) == 3 && x.numel() == 6);
  EXPECT_THAT(x.shape(), ElementsAre(2, 3));
  EXPECT_THAT(x.transpose().strides(), ElementsAre(1, 3));
  EXPECT_EQ(x.data<float>()[4], 5);
  EXPECT_EQ(x(1, 2).item<int>(), 6);
  std::ostringstream out;
  out << tc::tensor({1, 2});
  EXPECT_THAT(out.str(), HasSubstr("[1 2]"));
}

TEST(KeptTensors, Methods) {
  const tc::Tensor x = counting({2, 3});
  EXPECT_TRUE(holds(x.transpose(0, 1).flatten(), {0, 3, 1, 4, 2, 5}));
  EXPECT_THAT(x.unsqueeze(0).permute({2, 0, 1}).squeeze(1).reshape({1, -1}).squeeze().shape(), ElementsAre(6));
  EXPECT_TRUE(holds(x.sum(1, true).mean().detach(), {7.5}));
  EXPECT_EQ(x.to(tc::int32).dtype(), tc::int32);
}

TEST(KeptTensors, Creation) {
  EXPECT_EQ(tc::scalar(3).dtype(), tc::int64);
  EXPECT_TRUE(holds(tc::full(2, 1.5) + tc::ones(2) + tc::zeros({2}, {.dtype = tc::float64}), {2.5, 2.5}));
  const tc::Tensor x = tc::arange(2);
  EXPECT_TRUE(holds(tc::full_like(x, 7) + tc::ones_like(x) + tc::zeros_like(x) + x, {8, 9}));
  EXPECT_TRUE(holds(tc::cat({tc::arange(2, 4), tc::arange(1, 6, 3)}), {2, 3, 1, 4}));
  EXPECT_TRUE(holds(tc::linspace(0, 1, 3), {0, 0.5, 1}));
  EXPECT_TRUE(holds(tc::eye(2) + tc::eye(1, 2), {2, 0, 1, 1}));
  const int32_t elements[] = {4, 5};
  EXPECT_TRUE(holds(tc::from_memory(elements, 2, tc::int32, {2, 1}), {4, 5}));
  EXPECT_EQ(tc::tensor(elements, {1, 2}).dtype(), tc::int32);
}

TEST(KeptTensors, Writes) {
  const tc::Tensor x = tc::zeros(3);
  x.copy_from(2);
  {
    const tc::WriteAccess<float> access = x.write<float>();
    access[0] = 1;
    *(access.end() - 1) = static_cast<float>(access.size());
    EXPECT_EQ(access.begin(), access.data());
  }
  EXPECT_TRUE(holds(x, {1, 2, 3}));
  tc::index_put(x, {tc::tensor({0, 0})}, 5, {.accumulate = true});
  EXPECT_TRUE(holds(x, {11, 2, 3}));

  const tc::Tensor w = tc::parameter(tc::ones(3));
  tc::Tape tape;
  const tc::Tensor loss = tc::sum(w * x);
  x.mark_written();
  EXPECT_THROW(tape.gradient(loss, w), tc::Error);
}

TEST(KeptTensors, Parameters) {
  const tc::Tensor w = tc::parameter(tc::ones(2), "w");
  w.set_trainable(false);
  w.set_dtype(tc::float64);
  EXPECT_TRUE(w.is_parameter() && !w.is_trainable() && w.dtype() == tc::float64 && w.name() == "w");
  const tc::Tensor count = tc::buffer(tc::zeros(1));
  count.set_name("count");
  EXPECT_TRUE(!count.is_parameter() && count.name() == "count");
}

TEST(KeptTensors, Subscripts) {
  const tc::Tensor x = counting({2, 3});
  EXPECT_TRUE(holds(x(1, tc::Slice(1, {})), {4, 5}));
  EXPECT_TRUE(holds(x(tc::ellipsis, tc::Slice({}, {}, -2)), {2, 0, 5, 3}));
  EXPECT_THAT(x(tc::new_axis, tc::tensor({1})).shape(), ElementsAre(1, 1, 3));
  const std::vector<tc::Index> subscript{tc::NewAxis(), tc::Ellipsis(), -1};
  EXPECT_TRUE(holds(tc::index(x, tc::Indices(subscript)), {2, 5}));

  tc::Slice slice;
  slice.start = tc::Bound(tc::scalar(0));
  slice.end = 3;
  slice.step = 2;
  EXPECT_TRUE(holds(tc::index_update(x, {0, slice}, 9), {9, 1, 9, 3, 4, 5}));
}

TEST(KeptTensors, ParameterTypes) {
  const tc::Tensor x = tc::ones(2);
  const tc::Location here = tc::Location::here();
  const tc::Input input(x, here);
  EXPECT_THAT(input.location().file, HasSubstr("tensors_test.cc"));
  EXPECT_TRUE(input->id() == x.id() && (*input).id() == static_cast<const tc::Tensor&>(input).id());
  const tc::Operand operand(2.5, here);
  EXPECT_TRUE(!operand.tensor() && operand.number().as<double>() == 2.5 && operand.location().line == here.line);
  const tc::Integer integer = 3;
  EXPECT_TRUE(!integer.tensor() && integer.number() == 3);
  EXPECT_TRUE(holds(tc::Sizes{tc::size_of(x), integer}.tensor(), {2, 3}));
}

TEST(KeptTensors, Generators) {
  const tc::Generator own(5);
  const tc::Tensor start = own.get_state();
  const tc::Tensor drawn = tc::rand(4, {.dtype = tc::float64, .generator = own});
  own.set_state(start);
  EXPECT_TRUE(tc::equal(tc::rand_like(drawn, {.generator = own}), drawn));
  own.manual_seed(7);
  tc::manual_seed(7);
  EXPECT_TRUE(tc::equal(tc::default_generator().get_state(), own.get_state()));
  const tc::Tensor normal = tc::randn(4);
  EXPECT_TRUE(tc::equal(tc::randn_like(normal, {.generator = own}), normal));
}

TEST(KeptTensors, Draws) {
  const tc::Generator own;
  EXPECT_TRUE(holds(tc::randint_like(tc::randint(0, 9, 2), 3, 4), {3, 3}));
  EXPECT_TRUE(holds(tc::sort(tc::randperm(3)).values, {0, 1, 2}));
  EXPECT_TRUE(holds(tc::bernoulli(reals({0, 1})), {0, 1}));
  EXPECT_TRUE(holds(tc::multinomial(reals({0, 1}), 2, {.replacement = true, .generator = own}), {1, 1}));
  EXPECT_TRUE(holds(tc::amax(tc::dropout(tc::ones(100), 0.5, {.training = true, .generator = own})), {2}));
}

}  // namespace

#include <gmock/gmock.h>

#include "interop/dlpack_versioned.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Wrap, SharesTheHostsMemoryUntilTheLastViewGoes) {
  float memory[] = {1, 2, 3, 4, 5, 6};
  int deleted = 0;
  Tensor columns = wrap(memory, {3, 2}, {.strides = {1, 3}, .deleter = [&] { ++deleted; }});
  Tensor row = columns(1);
  columns = Tensor();
  memory[4] = 50;
  EXPECT_THAT(doubles(row), ElementsAre(2, 50));
  row.copy_from(7);
  EXPECT_THAT(memory, ElementsAre(1, 7, 3, 4, 7, 6));
  EXPECT_EQ(deleted, 0);
  row = Tensor();
  EXPECT_EQ(deleted, 1);
}

TEST(Wrap, RefusesABadLayoutAndStillCallsTheDeleterOnce) {
  double memory[4] = {};
  const auto refusal = [](void* first, const Ints& shape, const Ints& strides) {
    int deleted = 0;
    std::string message = error_of([&] { wrap(first, float64, shape, {strides, [&] { ++deleted; }}); });
    EXPECT_EQ(deleted, 1) << message;
    return message;
  };
  EXPECT_THAT(refusal(nullptr, {2}, {}), HasSubstr("wrap(float64, [2]): the pointer is null"));
  EXPECT_THAT(refusal(reinterpret_cast<char*>(memory) + 4, {2}, {}), HasSubstr("multiple of 8"));
  EXPECT_THAT(refusal(memory, {2, 2}, {1}), HasSubstr("a stride for each dimension"));
  EXPECT_THAT(refusal(memory, {-1}, {}), HasSubstr("must not be negative"));
  EXPECT_THAT(refusal(memory, {1, 1, 1, 1, 1, 1, 1, 1, 1}, {}), HasSubstr("at most 8"));
  EXPECT_THAT(refusal(memory, {INT64_MAX, 2}, {0, 0}), HasSubstr("overflow"));
  EXPECT_THAT(refusal(memory, {2}, {INT64_MIN}), HasSubstr("beyond any address"));
  EXPECT_EQ(refusal(nullptr, {0, 3}, {}), "no error");
}

TEST(Wrap, NoKernelStepsByTheStridesOfAnEmptyTensor) {
  const auto empty = [](int64_t stride) {
    return wrap(static_cast<float*>(nullptr), {2, 0, 4}, {.strides = {stride, 1, stride}});
  };
  const Tensor part_of_vast = narrow(zeros({2, 0, int64_t{1} << 55}), 2, 0, 4);
  for (const Tensor& b : {empty(-(int64_t{1} << 55)), empty(INT64_MIN), part_of_vast}) {
    EXPECT_EQ(matmul(zeros({2, 3, 0}), b).to_vector<float>(), std::vector<float>(24));
    EXPECT_EQ(sum(b, 1).to_vector<float>(), std::vector<float>(8));
    EXPECT_THAT(b.strides(), ::testing::Each(0));
  }
}

TEST(Wrap, RefusesWritesToConstantOrOverlappingElements) {
  static constexpr float constants[] = {1, 2, 3};
  const Tensor constant = wrap(constants, 3);
  EXPECT_TRUE(is_read_only(constant(0)));
  EXPECT_FALSE(is_read_only(constant + 1));
  EXPECT_THAT(error_of([&] { constant(0).copy_from(0); }), HasSubstr("constant memory"));
  EXPECT_THAT(error_of([&] { constant.write<float>(); }), HasSubstr("constant memory"));
  EXPECT_THAT(error_of([&] { sgd_update(parameter(constant), ones(3), {}, 1); }), HasSubstr("constant memory"));
  EXPECT_THAT(error_of([&] { from_dlpack(to_dlpack(constant)); }), HasSubstr("constant memory"));

  float memory[] = {1, 2, 3};
  const Tensor windows = wrap(memory, {2, 2}, {.strides = {1, 1}});
  EXPECT_THAT(doubles(windows), ElementsAre(1, 2, 2, 3));
  EXPECT_THAT(error_of([&] { windows.copy_from(0); }), HasSubstr("may share memory"));
  windows(1).copy_from(0);
  EXPECT_THAT(memory, ElementsAre(1, 0, 0));
}

TEST(Wrap, AWriteFromAnotherWrapOfTheSameMemoryReadsTheOldElements) {
  const Tensor original = arange(100, {float64});
  const auto written = [&](void (*write)(const Tensor& target, const Tensor& source)) {
    std::vector<double> memory = doubles(original);
    write(wrap(memory.data(), 100), wrap(&memory.back(), 100, {.strides = -1}));
    return tensor(memory);
  };
  using T = const Tensor&;
  EXPECT_TRUE(same_bits(written([](T to, T from) { to.copy_from(from); }), 99 - original));
  EXPECT_TRUE(same_bits(written([](T to, T from) { index_put(to, {ellipsis}, from); }), 99 - original));

  std::vector<double> memory = doubles(original);
  sgd_update(wrap(&memory[1], 99), wrap(memory.data(), 99), {}, 1, {.lr = 1});
  EXPECT_TRUE(same_bits(wrap(&memory[1], 99), ones(99, {float64})));
}

TEST(Wrap, NoGradientGraphComputesInTheHostsMemory) {
  const Tensor weights = parameter(Draw().reals({4}));
  const Cell cell;
  const auto jitted = jit([](const Tensor& x) { return x; });
  for (int step = 0; step < 20; ++step) {
    double factors[] = {1, 2, 3, 4}, seeds[] = {5, 6, 7, 8};
    Tape tape(cell);
    // Nothing but the tape holds these.
    const Tensor y = hook(weights, [&](const Tensor&) { return wrap(seeds, 4); }) * wrap(factors, 4) + tanh(weights);
    const Tensor gradient = tape.gradient(y * jitted(wrap(factors, 4)), weights, {.seeds = wrap(seeds, 4)})[0];
    gradient.copy_from(0);
    ASSERT_THAT(factors, ElementsAre(1, 2, 3, 4));
    ASSERT_THAT(seeds, ElementsAre(5, 6, 7, 8));
  }
  EXPECT_EQ(cell.stats().reused, 19);
}

TEST(Wrap, ADeleterMayRunOpsWhileAnOpenTapeIsDropped) {
  const float elements[] = {1, 2};
  const Tensor w = parameter(ones(2));
  Tensor later;
  {
    const Tape tape;
    const auto finalizer = [&] {
      later = exp(w * 0);
      later.copy_from(2);  // refused if an open tape has computed it
    };
    static_cast<void>(w * promise_unchanged(wrap(elements, 2, {.deleter = finalizer})));
    EXPECT_FALSE(later.defined());
  }
  EXPECT_TRUE(same_bits(later, full(2, 2.0)));
}

TEST(Wrap, ATapeKeepsPromisedMemoryAndSeesAMarkedWriteToIt) {
  double memory[] = {1, 2};
  bool deleted = false;
  const Tensor weights = parameter(ones(2, {float64}));
  {
    Tape tape;
    const Tensor loss = sum(weights * promise_unchanged(wrap(memory, 2, {.deleter = [&] { deleted = true; }})));
    EXPECT_FALSE(deleted);
    EXPECT_THAT(doubles(tape.gradient(loss, weights)[0]), ElementsAre(1, 2));
  }
  EXPECT_TRUE(deleted);

  const Tensor x = promise_unchanged(wrap(memory, 2));
  Tape tape;
  const Tensor loss = sum(weights * x.reshape({1, 2}));
  memory[0] = 9;
  x.mark_written();
  EXPECT_THAT(error_of([&] { tape.gradient(loss, weights); }), HasSubstr("written after the op used it"));
}

/// Another library's [2, 3] array.
class DLPack : public ::testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(deleted, managed.deleter ? 1 : 0); }
  std::vector<double> imported() { return doubles(from_dlpack(&managed)); }
  void expect_refusal(const std::string& reason) {
    deleted = 0;
    EXPECT_THAT(error_of([&] { from_dlpack(&managed); }), HasSubstr(reason));
    EXPECT_EQ(deleted, 1);
  }

  float memory[8] = {0, 1, 2, 3, 4, 5, 6, 7};
  int64_t shape[2] = {2, 3};
  int64_t strides[2] = {3, 1};
  int deleted = 0;
  DLManagedTensor managed{{memory, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, strides, 0},
                          &deleted,
                          [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  DLTensor& described = managed.dl_tensor;
};

TEST_F(DLPack, AByteOffset) {
  described.byte_offset = 8;
  const Tensor tensor = from_dlpack(&managed);
  EXPECT_EQ(tensor.data<float>(), &memory[2]);
  EXPECT_THAT(doubles(tensor), ElementsAre(2, 3, 4, 5, 6, 7));
  EXPECT_EQ(deleted, 0);
}

TEST_F(DLPack, NullStrides) {
  described.strides = nullptr;
  EXPECT_THAT(imported(), ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST_F(DLPack, AStrideOfMinusOne) {
  described.data = &memory[2];
  strides[1] = -1;
  EXPECT_THAT(imported(), ElementsAre(2, 1, 0, 5, 4, 3));
}

TEST_F(DLPack, AStrideOfZero) {
  strides[0] = 0;
  const Tensor tensor = from_dlpack(&managed);
  EXPECT_THAT(doubles(tensor), ElementsAre(0, 1, 2, 0, 1, 2));
  EXPECT_THAT(error_of([&] { tensor.copy_from(1); }), HasSubstr("share memory"));
}

TEST_F(DLPack, ANullDeleter) {
  managed.deleter = nullptr;
  EXPECT_THAT(imported(), ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST_F(DLPack, RankZeroNeedsNoShape) {
  described = {&memory[7], {kDLCPU, 0}, 0, {kDLFloat, 32, 1}, nullptr, nullptr, 0};
  EXPECT_THAT(imported(), ElementsAre(7));
}

TEST_F(DLPack, AnUnknownDtype) {
  for (const DLDataType type : {DLDataType{kDLComplex, 32, 1}, {kDLUInt, 16, 1}, {kDLFloat, 32, 4}, {200, 32, 1}}) {
    described.dtype = type;
    expect_refusal("no dtype has type code " + std::to_string(type.code));
  }
}

TEST_F(DLPack, ABrokenDescription) {
  described.byte_offset = 2;
  expect_refusal("multiple of 4");
  described.data = nullptr;
  expect_refusal("the pointer is null");
  described.shape = nullptr;
  expect_refusal("the shape is null");
  described.ndim = 9;
  expect_refusal("the rank must be from 0 to 8");
  described.device.device_type = kDLCUDA;
  expect_refusal("device type is 2");
  EXPECT_THAT(error_of([] { from_dlpack(nullptr); }), HasSubstr("null"));
}

TEST(DLPackExport, DescribesAViewOfEachDtype) {
  const std::pair<DType, int> codes[] = {{boolean, 6},        {uint8, kDLUInt},    {int32, kDLInt},
                                         {int64, kDLInt},     {float16, kDLFloat}, {bfloat16, kDLBfloat},
                                         {float32, kDLFloat}, {float64, kDLFloat}};
  for (const auto& [dtype, code] : codes) {
    const Tensor view = arange(6).to(dtype).reshape({2, 3}).transpose(0, 1)(Slice(1));
    DLManagedTensor* exported = to_dlpack(view);
    const DLTensor& described = exported->dl_tensor;
    EXPECT_EQ(described.dtype.code, code);
    EXPECT_EQ(described.dtype.bits, 8 * item_size(dtype));
    EXPECT_THAT(std::span(described.shape, described.ndim), ElementsAre(2, 2));
    EXPECT_THAT(std::span(described.strides, described.ndim), ElementsAre(1, 3));
    DLManagedTensor foreign{described, nullptr, nullptr};
    EXPECT_TRUE(same_bits(from_dlpack(&foreign), view));
    exported->deleter(exported);
  }
}

TEST(DLPackExport, OutlivesTheTensorItsConversionAndTheBackwardPass) {
  const Tensor weights = parameter(zeros(3));
  DLManagedTensor* exported_weights = to_dlpack(weights);
  weights.set_dtype(float64);
  const Cell cell;
  for (int step = 0; step < 20; ++step) {
    Tape tape(cell);
    Tensor saved = exp(weights);
    DLManagedTensor* exported = to_dlpack(saved);
    const Tensor loss = sum(std::exchange(saved, Tensor()) * 5);
    tape.gradient(loss, weights);
    EXPECT_THAT(std::span(static_cast<double*>(exported->dl_tensor.data), 3), ElementsAre(1, 1, 1));
    exported->deleter(exported);
  }
  EXPECT_THAT(doubles(from_dlpack(exported_weights)), ElementsAre(0, 0, 0));
}

TEST(DLPackExport, AWriteToWhatCameBackIsSeenByTheTape) {
  const Tensor weights = parameter(ones(2));
  Tape tape;
  const Tensor loss = sum(weights * weights);
  from_dlpack(to_dlpack(weights)).copy_from(3);
  EXPECT_THAT(error_of([&] { tape.gradient(loss, weights); }), HasSubstr("written after the op used it"));
}

TEST(VersionedDlpack, CarriesTheReadOnlyFlagBothWays) {
  static_assert(offsetof(DLManagedTensorVersioned, flags) == 24 && offsetof(DLManagedTensorVersioned, dl_tensor) == 32);
  float memory[] = {1, 2};
  int64_t size = 2;
  int deleted = 0;
  const auto count = [](DLManagedTensorVersioned* self) { ++*static_cast<int*>(self->manager_ctx); };
  for (const uint64_t flags : {0, 1, 2, 3}) {
    DLManagedTensorVersioned theirs{
        {1, 7}, &deleted, count, flags, {memory, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size, nullptr, 0}};
    const Tensor shared = from_dlpack_versioned(&theirs);
    EXPECT_EQ(error_of([&] { shared.copy_from(5); }) == "no error", flags % 2 == 0);
    DLManagedTensorVersioned* ours = to_dlpack_versioned(shared);
    EXPECT_TRUE(ours->version.major == 1 && ours->dl_tensor.data == memory);
    EXPECT_EQ(ours->flags, flags % 2);
    ours->flags = 1;
    EXPECT_TRUE(is_read_only(from_dlpack_versioned(ours)));
  }
  EXPECT_EQ(deleted, 4);

  DLManagedTensorVersioned later{{2, 0}, &deleted, count, 0, {}};
  EXPECT_THAT(error_of([&] { from_dlpack_versioned(&later); }), HasSubstr("must be 1.x, but is 2.0"));
  EXPECT_EQ(deleted, 5);
}

}  // namespace
}  // namespace topcell::testing

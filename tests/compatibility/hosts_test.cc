#include <dlpack/dlpack.h>
#include <topcell/adapter.h>
#include <topcell/eigen.h>

#include "checks.h"

struct HostArray {
  tc::Tensor backend;
};

template <>
struct topcell::Adapter<HostArray> {
  static const Tensor& to_tensor(const HostArray& array) { return array.backend; }
  static HostArray from_tensor(Tensor tensor) { return {std::move(tensor)}; }
};

namespace {

static_assert(tc::HostTensor<HostArray> && tc::AnyTensor<tc::Tensor> && !tc::HostTensor<tc::Tensor>);
static_assert(TOPCELL_AT_LEAST(0, 1, 0));

TEST(KeptHosts, Adapters) {
  const HostArray x{reals({1.25, -2})};
  EXPECT_TRUE(holds(tc::matmul(x, x).backend, {5.5625}));
  EXPECT_TRUE(holds(tc::sum(tc::abs(x), tc::round(x), tc::round(x, 1)).backend, {3.45, -2}));
  EXPECT_TRUE(holds((~HostArray{tc::scalar(0)}).backend, {-1}));
  EXPECT_TRUE(holds(tc::stack({tc::max(x).backend, tc::min(x).backend, tc::sum(x).backend}), {1.25, -2, -0.75}));
  const tc::HostValuesAndIndices<HostArray> least = tc::min(x, 0);
  EXPECT_TRUE(holds(tc::sum(least.values, least.indices, tc::max(x, 0).values), {0.25}));
  EXPECT_TRUE(holds(tc::max(x, tc::min(x, tc::zeros(2))).backend, {1.25, -2}));
  const std::vector<HostArray> halves = tc::lift<HostArray>(tc::chunk(x, 2));
  EXPECT_TRUE(holds(tc::cat({tc::max(halves), tc::min(halves), tc::sum(halves)}), {1.25, -2, -0.75}));
  EXPECT_TRUE(holds(tc::lift<HostArray>(tc::add(x, 1)).backend, {2.25, -1}));
  EXPECT_TRUE(holds(tc::lift<HostArray>(tc::sort(x)).values, {-2, 1.25}));
}

TEST(KeptHosts, Overrides) {
  const tc::Tensor x = reals({1, 2});
  const tc::OpOverride::Function doubled = [](const tc::OpCall& call) {
    EXPECT_TRUE(call.name() == "sum" && call.parameters().at(1) == "dim" && call.has("dim") && call.is_tensor("input"));
    EXPECT_TRUE(call.operand("input").tensor() && call.number("keepdim").as<bool>() && !call.generator());
    return call.with("input", call.tensor("input") * 2).with_ints("dim", call.ints("dim")[0] - 1).original();
  };
  const tc::OpOverride sum("sum", doubled);
  EXPECT_TRUE(holds(tc::sum(x, 0, true), {6}));

  const tc::OpOverride cat("cat", [](const tc::OpCall& call) {
    return call.with_tensors("tensors", call.tensors("tensors")[1]).original();
  });
  EXPECT_TRUE(holds(tc::cat({x, -x}), {-1, -2}));
  const tc::OpOverride loss("mse_loss", [](const tc::OpCall& call) {
    EXPECT_EQ(call.text("reduction"), "mean");
    return call.with_text("reduction", "none").original();
  });
  EXPECT_TRUE(holds(tc::mse_loss(x, -x), {4, 16}));
}

TEST(KeptHosts, SharedMemory) {
  float elements[] = {1, 2, 3};
  int deleted = 0;
  {
    DLManagedTensor* managed = tc::to_dlpack(tc::wrap(elements, 2, {.strides = 2, .deleter = [&] { ++deleted; }}));
    EXPECT_EQ(managed->dl_tensor.shape[0], 2);
    tc::from_dlpack(managed).copy_from(7);
  }
  EXPECT_EQ(deleted, 1);
  EXPECT_THAT(elements, ElementsAre(7, 2, 7));
  EXPECT_TRUE(holds(tc::promise_unchanged(tc::wrap(elements, 3)), {7, 2, 7}));
  EXPECT_TRUE(tc::is_read_only(tc::wrap(static_cast<const void*>(elements), tc::float32, 3)));
}

TEST(KeptHosts, VersionedDlpack) {
  const float elements[] = {1, 2};
  const tc::Tensor shared = tc::from_dlpack_versioned(tc::to_dlpack_versioned(tc::wrap(elements, 2)));
  EXPECT_TRUE(tc::is_read_only(shared) && holds(shared, {1, 2}));
}

TEST(KeptHosts, KindsOfError) {
  static_assert(std::array{tc::ErrorKind::value, tc::ErrorKind::shape, tc::ErrorKind::dtype, tc::ErrorKind::index,
                           tc::ErrorKind::file, tc::ErrorKind::argument, tc::ErrorKind::memory}
                    .size() == 7);
  EXPECT_THAT([] { tc::ones(2) + tc::ones(3); },
              testing::Throws<tc::Error>(testing::Property(&tc::Error::kind, tc::ErrorKind::shape)));
}

TEST(KeptHosts, Eigen) {
  Eigen::Matrix2f matrix{{1, 2}, {3, 4}};
  EXPECT_TRUE(holds(tc::from_eigen(matrix), {1, 2, 3, 4}));
  const tc::Tensor x = tc::zeros({2, 2});
  tc::EigenMap<Eigen::MatrixXf>{x}.setIdentity();
  EXPECT_EQ(tc::EigenMap<const Eigen::MatrixXf>(x).sum(), 2);
}

TEST(KeptHosts, Machine) {
  EXPECT_EQ(tc::version(), TOPCELL_VERSION);
  EXPECT_EQ(tc::version(), printed(TOPCELL_VERSION_MAJOR) + '.' + printed(TOPCELL_VERSION_MINOR) + '.' +
                               printed(TOPCELL_VERSION_PATCH));
  const tc::Isa isa = tc::isa();
  tc::set_isa(tc::Isa::baseline);
  EXPECT_EQ(tc::name_of(tc::isa()), "baseline");
  tc::set_isa(isa);
  EXPECT_TRUE(tc::name_of(tc::Isa::avx2) == "avx2" && tc::name_of(tc::Isa::avx512) == "avx512");
  const int threads = tc::thread_count();
  tc::set_thread_count(1);
  EXPECT_EQ(tc::thread_count(), 1);
  tc::set_thread_count(threads);
}

TEST(KeptHosts, Memory) {
  static int64_t held = 0;
  tc::set_allocator({.allocate =
                         [](void* context, size_t bytes) {
                           *static_cast<int64_t*>(context) += static_cast<int64_t>(bytes);
                           return operator new(bytes, std::align_val_t{tc::Allocator::alignment});
                         },
                     .deallocate =
                         [](void* context, void* block, size_t bytes) {
                           *static_cast<int64_t*>(context) -= static_cast<int64_t>(bytes);
                           operator delete(block, std::align_val_t{tc::Allocator::alignment});
                         },
                     .context = &held});
  tc::Tensor large = tc::zeros(1 << 20);
  EXPECT_TRUE(held >= 4 << 20 && tc::pool_bytes() >= held);
  large = {};
  tc::release_pool();
  EXPECT_LT(held, 4 << 20);
  tc::set_allocator({});

  tc::set_pool_limit(tc::pool_bytes() + (1 << 20));
  EXPECT_THROW(tc::zeros(1 << 26), tc::OutOfMemory);
  tc::set_pool_limit(tc::no_pool_limit);
  EXPECT_EQ(tc::pool_limit(), tc::no_pool_limit);
}

TEST(KeptHosts, Switches) {
  const tc::Tensor w = tc::parameter(reals({1}));
  auto step = tc::value_and_grad([&] { return tc::sin(w); }, w, tc::Cell("logged"));
  tc::set_cache_enabled(false);
  step();
  EXPECT_TRUE(!tc::cache_enabled() && step.cell().stats().interpreted == 1);
  tc::set_cache_enabled(true);

  std::string log;
  const tc::LogSink sink = [&](std::string_view line) { log += line; };
  tc::set_log_sink(sink);
  tc::set_logs_retraces(true);
  step();
  EXPECT_TRUE(tc::logs_retraces() && log.find("logged") != std::string::npos);
  tc::set_logs_retraces(false);
  tc::set_log_sink({});

  tc::set_checks_finite(true);
  EXPECT_TRUE(tc::checks_finite());
  EXPECT_THROW(tc::log(-w), tc::Error);
  tc::set_checks_finite(false);

  tc::set_auto_dynamic(tc::AutoDynamic::shape);
  EXPECT_THAT(tc::auto_dynamic_shapes({{2, 3}})[0], ElementsAre(tc::unknown, tc::unknown));
  tc::set_auto_dynamic(tc::AutoDynamic::rank);
  EXPECT_EQ(tc::auto_dynamic(), tc::AutoDynamic::rank);
  tc::set_auto_dynamic(tc::AutoDynamic::off);
}

}  // namespace

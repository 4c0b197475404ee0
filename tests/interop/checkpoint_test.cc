#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <future>

#include "tests/support/scratch_folder.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::ExitedWithCode;
using ::testing::HasSubstr;
using ::testing::KilledBySignal;

struct TiedNet : nn::Module {
  nn::Embedding& tokens = add("tokens", nn::Embedding(5, 3));
  nn::Linear& head = add("head", nn::Linear(3, 5));
  TiedNet() { tie(head.weight, tokens.weight); }
};

class StateFiles : public ::testing::Test {
 protected:
  ScratchFolder folder;
  const std::string path = folder.path() + "/state.safetensors";
};

TEST_F(StateFiles, ATieSurvivesUnderOneNameOrBoth) {
  const TiedNet saved;
  for (const NamedTensors& tensors : {saved.state(), saved.named_parameters()}) {
    write_tensors(path, tensors);
    const TiedNet net;
    load_state(net.state(), path);
    EXPECT_EQ(net.head.weight.id(), net.tokens.weight.id());
    EXPECT_TRUE(same_bits(net.head.weight, saved.tokens.weight));
    EXPECT_TRUE(same_bits(net.head.bias, saved.head.bias));
  }
}

TEST_F(StateFiles, ATransposedViewInHalfPrecisionLoadsConverted) {
  const Tensor weight = Draw().reals({2, 3}).to(bfloat16).transpose(0, 1);
  for (const std::string& file : {path, folder.path() + "/state.npz"}) {
    write_tensors(file, {{"weight", weight}});
    const nn::Linear layer(2, 3, {.bias = false});
    load_state(layer.state(), file);
    EXPECT_TRUE(same_bits(layer.weight, weight.to(float32)));
  }
}

TEST_F(StateFiles, EveryMisfitIsListedAndNothingChanges) {
  const nn::BatchNorm1d norm(2);
  write_tensors(path, {{"weight", zeros(2)}, {"bias", ones(3)}, {"stray", ones(1)}});
  EXPECT_THAT(error_of([&] { load_state(norm.state(), path); }),
              AllOf(HasSubstr(path), HasSubstr("bias is float32[3], not float32[2]"), HasSubstr("stray is extra"),
                    HasSubstr("running_mean is missing"), HasSubstr("running_var is missing")));
  EXPECT_THAT(error_of([&] { load_state(norm.state(), path, {.strict = false}); }), HasSubstr("bias is"));
  EXPECT_TRUE(same_bits(norm.weight, ones(2)));
}

TEST_F(StateFiles, APartLoadsByPrefixOrBySkipping) {
  write_tensors(path, {{"module.bias", ones(1)}, {"module.stray", ones(1)}, {"weight", ones(9)}});
  const nn::Linear layer(1, 1);
  const auto [missing, extra] = load_state(layer.state(), path, {.strict = false, .prefix = "module."});
  EXPECT_THAT(missing, ElementsAre("weight"));
  EXPECT_THAT(extra, ElementsAre("stray"));
  EXPECT_TRUE(same_bits(layer.bias, ones(1)));
  EXPECT_THAT(error_of([&] { load_state(layer.state(), path, {.strict = false, .prefix = "model."}); }),
              HasSubstr("none of the names, such as model.weight"));
}

TEST_F(StateFiles, AWaitingTapeSeesTheLoad) {
  const Tensor w = parameter(ones(2));
  write_tensors(path, {{"w", zeros(2)}});
  Tape tape;
  const Tensor loss = sum(w * w);
  load_state({{"w", w}}, path);
  EXPECT_THAT(error_of([&] { tape.gradient(loss, w); }), HasSubstr("written"));
}

/// Training with every kind of state. An epoch has four steps, and the optimizer takes one for every two.
struct ResumableRun {
  using MakeOptimizer = std::function<std::unique_ptr<optim::Optimizer>(const Tensors&)>;

  explicit ResumableRun(const MakeOptimizer& make) : optimizer(make(net.parameters())) {}

  /// Saves inside the loop, since leaving that ends the epoch.
  void train_and_save(int steps, const std::string& path) {
    if (steps == 0) checkpoint.save(path);
    while (steps > 0) {
      for (const auto& [x] : batches) {
        Tape tape(cell, x);
        const Tensor loss = mse_loss(net(x), randn({x.size(0), 1}, {.generator = noise}));
        accumulator.add(tape.gradient(loss, net.parameters()), x.size(0));
        done.copy_from(done + 1);
        if (done.item<int>() % 2 == 0) optimizer->step(accumulator.take());
        if (done.item<int>() < 7) schedule.step();
        plateau.step(done.item<double>());
        if (--steps == 0) return checkpoint.save(path);
      }
    }
  }

  nn::Sequential net{nn::Linear(3, 8), nn::BatchNorm1d(8), nn::Dropout(0.3), nn::Linear(8, 1)};
  std::unique_ptr<optim::Optimizer> optimizer;
  optim::Schedule schedule{*optimizer, optim::warmup_lr(2, optim::cosine_lr(9))};
  optim::ReduceLROnPlateau plateau{*optimizer, {.patience = 3, .cooldown = 1}};
  optim::Accumulator accumulator{net.parameters()};
  nn::Loader<std::array<Tensor, 1>> batches{{Draw().reals({14, 3}, -1, 1, float32)},
                                            {.batch_size = 4, .shuffle = true}};
  Generator noise{5};
  Tensor done = scalar(0);
  Cell cell{"train"};
  const Checkpoint checkpoint{{{"model", net},
                               {"optimizer", *optimizer},
                               {"schedule", schedule},
                               {"plateau", plateau},
                               {"accumulator", accumulator},
                               {"loader", batches},
                               {"noise", noise},
                               {"done", done}}};
};

template <class Options>
ResumableRun::MakeOptimizer optimizer_with(Options options) {
  return [=](const Tensors& parameters) { return std::make_unique<optim::FirstOrder<Options>>(parameters, options); };
}

TEST_F(StateFiles, ARunThatAnotherProcessBeganEndsWithTheSameBits) {
  for (const auto& make : {optimizer_with(AdamOptions{}), optimizer_with(AdamWOptions{}),
                           optimizer_with(SGDOptions{.momentum = 0.9, .dampening = 0.5}),
                           optimizer_with(RMSpropOptions{.momentum = 0.5, .centered = true})}) {
    const auto train_from_start = [&](int steps) {
      manual_seed(1);
      ResumableRun run(make);
      run.train_and_save(steps, path);
    };
    train_from_start(20);
    const std::string unbroken = folder.read("state.safetensors");
    for (const int pause : {0, 4, 5, 10}) {
      EXPECT_EXIT((train_from_start(pause), _exit(0)), ExitedWithCode(0), "");
      ResumableRun run(make);
      run.checkpoint.load(path);
      run.train_and_save(20 - pause, path);
      EXPECT_TRUE(folder.read("state.safetensors") == unbroken) << pause;
    }
  }
}

TEST_F(StateFiles, ARunThatLeftALoopGoesOnAsTheUnbrokenOneDoes) {
  ResumableRun run(optimizer_with(AdamOptions{})), resumed(optimizer_with(AdamOptions{}));
  const std::string end = folder.path() + "/end";
  run.train_and_save(2, end);
  run.checkpoint.save(path);
  run.train_and_save(9, end);
  const std::string unbroken = folder.read("end");
  resumed.checkpoint.load(path);
  EXPECT_EQ(resumed.batches.epoch(), 1);
  resumed.train_and_save(9, end);
  EXPECT_TRUE(folder.read("end") == unbroken);
}

TEST_F(StateFiles, NewLoadersAndNewThreadsGoOnWithTheirSeeds) {
  const auto epoch = [] {
    const Tensor order = (*nn::Loader({arange(20)}, {.batch_size = 20, .shuffle = true}).begin())[0];
    return order + std::async(std::launch::async, [] { return rand(20); }).get();
  };
  const Checkpoint checkpoint(std::vector<Checkpoint::Part>{});
  manual_seed(1);
  epoch();
  checkpoint.save(path);
  const Tensor unbroken = epoch();
  manual_seed(2);
  checkpoint.load(path);
  EXPECT_TRUE(same_bits(epoch(), unbroken));
}

/// Parameters of one shape, which these names and the given slopes tell apart.
struct Momenta {
  Momenta(const std::vector<std::string>& names, const std::vector<double>& slopes) : sgd(named(names), {1, 0.5}) {
    Tensors values;
    for (const double slope : slopes) values.push_back(full(1, slope));
    sgd.step({sgd.parameters(), values});
  }

  static Tensors named(const std::vector<std::string>& names) {
    Tensors parameters;
    for (const std::string& name : names) parameters.push_back(parameter(zeros(1), name));
    return parameters;
  }

  std::vector<double> buffers() const {
    std::vector<double> values;
    for (const auto& [name, tensor] : sgd.state()) {
      if (name.ends_with("momentum_buffer")) values.push_back(tensor.item<double>());
    }
    return values;
  }

  optim::SGD sgd;
};

TEST_F(StateFiles, AnOptimizersStateGoesByUniqueNamesAndOtherwiseByPosition) {
  using Names = std::vector<std::string>;
  const auto restored = [&](const Names& saved_names, const Names& names) {
    const Momenta saved(saved_names, {1, 2, 3}), resumed(names, {0, 0, 0});
    Checkpoint({{"optimizer", saved.sgd}}).save(path);
    Checkpoint({{"optimizer", resumed.sgd}}).load(path);
    return resumed.buffers();
  };
  EXPECT_THAT(restored({"a", "b.c", "lr"}, {"lr", "a", "b.c"}), ElementsAre(3, 1, 2));
  EXPECT_THAT(restored({"0", "1", "2"}, {"2", "1", "0"}), ElementsAre(3, 2, 1));
  EXPECT_THAT(restored({"w", "w", "a"}, {"a", "w", "w"}), ElementsAre(3, 1, 2));
  EXPECT_THAT(restored({"a", "", "b"}, {"", "b", "a"}), ElementsAre(2, 3, 1));
  EXPECT_THAT(restored({"", "", ""}, {"", "", ""}), ElementsAre(1, 2, 3));
  EXPECT_THAT(restored({"", "", ""}, {"2", "", "0"}), ElementsAre(1, 2, 3));
  EXPECT_THAT(error_of([&] { restored({"a", "b", "c"}, {"a", "b", "d"}); }), HasSubstr("[d].step is missing"));
}

TEST_F(StateFiles, PositionsCountAsNumbersAndNotAsText) {
  std::vector<std::string> names;
  const std::vector<double> slopes = doubles(arange(12));
  names.reserve(slopes.size());
  for (size_t i = 0; i < slopes.size(); ++i) names.emplace_back(i + 1, 'w');
  const Momenta saved(std::vector<std::string>(12), slopes), resumed(names, std::vector<double>(12));
  write_tensors(path, saved.sgd.state());
  load_state(resumed.sgd.state(), path);
  EXPECT_EQ(resumed.buffers(), slopes);
}

TEST_F(StateFiles, ATiedWeightHasOneEntryInItsOptimizer) {
  const TiedNet net;
  std::vector<std::string> names;
  for (const NamedTensor& entry : optim::SGD(net.parameters()).state()) names.push_back(entry.name);
  EXPECT_THAT(names, ElementsAre("lr.0", "[tokens.weight].step", "[head.bias].step"));
}

TEST_F(StateFiles, APartWhoseVariableWasGivenAnotherTensorIsRefused) {
  Tensor steps = scalar(0);
  const Checkpoint checkpoint({{"steps", steps}});
  steps.copy_from(steps + 1);
  checkpoint.save(path);
  steps += 1;
  EXPECT_THAT(error_of([&] { checkpoint.save(path); }), AllOf(HasSubstr("'steps'"), HasSubstr("copy_from")));
  EXPECT_THAT(error_of([&] { checkpoint.load(path); }), HasSubstr("'steps'"));
  EXPECT_EQ(tensor_named(read_tensors(path), "steps").item<int>(), 1);
}

TEST_F(StateFiles, LbfgsResumesBeforeAndAfterItsHistoryIsFull) {
  const auto minimise = [&](int steps, bool resumes) {
    const Tensor x = parameter(tensor({-1.2, 1.0})), frozen = parameter(ones(3));
    frozen.set_trainable(false);
    optim::LBFGS lbfgs({frozen, x}, {.max_iter = 2, .history_size = 3});
    const Checkpoint checkpoint({{"x", x}, {"optimizer", lbfgs}});
    if (resumes) checkpoint.load(path);
    while (steps-- > 0)
      lbfgs.step(value_and_grad([&] { return square(1 - x(0)) + 100 * square(x(1) - x(0) * x(0)); }, x));
    checkpoint.save(path);
    return folder.read("state.safetensors");
  };
  const std::string unbroken = minimise(5, false);
  for (const int pause : {1, 2, 4}) {
    EXPECT_FALSE(minimise(pause, false) == unbroken);
    EXPECT_TRUE(minimise(5 - pause, true) == unbroken) << pause;
  }
}

TEST_F(StateFiles, ACheckpointTakesOnlyAFileOfItsVersionAndParts) {
  const Tensor a = ones(1);
  const Checkpoint checkpoint({{"a", a}});
  const auto refusal = [&] { return error_of([&] { checkpoint.load(path); }); };
  write_tensors(path, checkpoint.state());
  EXPECT_THAT(refusal(), AllOf(HasSubstr(path), HasSubstr("no checkpoint")));
  write_tensors(path, checkpoint.state(), {.metadata = {{"topcell.checkpoint", "3"}}});
  EXPECT_THAT(refusal(), HasSubstr("has version 3"));
  Checkpoint({{"a", zeros(1)}, {"b", zeros(1)}}).save(path);
  EXPECT_THAT(refusal(), HasSubstr("b is extra"));
  EXPECT_TRUE(same_bits(a, ones(1)));
  EXPECT_THAT(error_of([&] { Checkpoint({{"a", a}, {"a", a}}).save(path); }), HasSubstr("'a' is taken"));
}

/// A write past a limit on the size of files kills the process or, if that signal is ignored, fails as on a full disk.
void save_without_room(const std::function<void()>& save, void (*on_signal)(int)) {
  const rlimit small{4096, 4096}, none{0, 0};
  setrlimit(RLIMIT_FSIZE, &small);
  setrlimit(RLIMIT_CORE, &none);
  std::signal(SIGXFSZ, on_signal);
  std::fputs(error_of(save).c_str(), stderr);
  _exit(0);
}

bool has_unnamed_files(const std::string& folder) {
  return std::filesystem::exists("/proc/self/fd") && close(open(folder.c_str(), O_TMPFILE | O_WRONLY, 0600)) == 0;
}

TEST_F(StateFiles, AFullDiskOrAKillLeavesThePreviousFileWhole) {
  const Tensor x = zeros(10000);
  const std::pair<std::string, std::function<void(const std::string&)>> savers[] = {
      {"checkpoint", [&](const std::string& file) { Checkpoint({{"x", x}}).save(file); }},
      {"x.npz", [&](const std::string& file) { write_tensor(file, x); }}};
  for (const auto& saver : savers) {
    const ScratchFolder own;
    const auto save = [&] { saver.second(own.path() + '/' + saver.first); };
    save();
    const std::string before = own.read(saver.first);
    x.copy_from(x + 1);
    EXPECT_EXIT(save_without_room(save, SIG_IGN), ExitedWithCode(0), saver.first + ": cannot be written: .*too large");
    EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(own.path())), 1);
    EXPECT_EXIT(save_without_room(save, SIG_DFL), KilledBySignal(SIGXFSZ), "");
    EXPECT_TRUE(own.read(saver.first) == before);
    if (has_unnamed_files(own.path())) {
      EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(own.path())), 1);
    }
  }
}

}  // namespace
}  // namespace topcell::testing

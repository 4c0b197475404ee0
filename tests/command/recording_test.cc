#include <topcell/op.h>

#include <thread>

#include "tests/command/command.h"
#include "tests/support/checked_cell.h"

namespace topcell::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

/// Zeros, one for each `width` elements of a vector. Its size stays the same over some changes of the input's.
struct Buckets {
  static constexpr const char* name = "buckets";
  int width = 1;

  void attributes(op::Fields& f) { f("width", width); }
  op::TensorType infer(op::Shaped x) const { return {x.dtype, {ceil_div(x[0], width)}}; }
  void compute(Tensor& out, const Tensor& /*x*/) const { std::fill_n(op::mutable_data<double>(out), out.numel(), 0); }
  void gradient(op::GradBuilder& g, const Tensor& /*dy*/, Value x) const { g.give(x, Tensor()); }
};

/// Zeros, as many as the first element says. It has the name of one of the library's primitives.
struct CountedZeros {
  static constexpr const char* name = "relu";
  static constexpr bool differentiable = false;

  op::TensorType infer(op::Shaped x) const { return {x.dtype, {op::from_data}}; }
  Tensor produce(const op::TensorType& type, const Tensor& x) const {
    return zeros(static_cast<int64_t>(*x.data<double>()), {type.dtype});
  }
};

class Recording : public Command {
 protected:
  Recording() { start_recording(folder.path() + "/trace"); }
  ~Recording() override { stop_recording(); }

  Gradients gradient(Tape& tape, const Tensors& outputs, const Tensors& wrt, const GradientOptions& options = {}) {
    Gradients gradients = tape.gradient(outputs, wrt, options);
    outcomes.emplace_back(name_of(tape.outcome()));
    return gradients;
  }

  void step(const Cell& on, const Tensors& arguments, const std::function<Tensor()>& forward) {
    Tape tape(on, arguments);
    gradient(tape, sum(forward()), weight);
  }

  void scale(const Cell& on, int64_t size) {
    const Tensor x = draw.reals(size);
    step(on, x, [&] { return x * weight; });
  }

  /// Gives the replay's table.
  std::string expect_same_outcomes() {
    stop_recording();
    Lines expected;
    for (const std::string& outcome : outcomes) expected.push_back(R"({"outcome": ")" + outcome + R"("})");
    EXPECT_EQ(answers(folder.read("trace")), expected);
    return topcell("replay trace").out;
  }

  Draw draw;
  const Tensor weight = parameter(draw.reals({}));
  Cell cell{"train"};
  Lines outcomes;
};

TEST_F(Recording, LayersAndAnOptimizerReplayWithTheirCounts) {
  nn::Sequential net{nn::Conv2d(1, 2, 3), nn::BatchNorm2d(2), nn::ReLU(),      nn::MaxPool2d(2),
                     nn::Flatten(),       nn::Dropout(0.25),  nn::Linear(8, 3)};
  optim::Adam adam(net.parameters());
  for (const int64_t rows : {4, 4, 3, 7, 2, 2, 2, 5}) {
    if (outcomes.size() == 4) net.parameters()[0].set_trainable(false);
    if (outcomes.size() == 6) net.eval();
    const Tensor x = randn({rows, 1, 6, 6}), labels = draw.integers(rows, 3);
    Tape tape(cell, {x, labels});
    adam.step(gradient(tape, cross_entropy(net(x), labels), net.parameters()));
  }
  EXPECT_THAT(outcomes,
              ElementsAre("recorded", "reused", "rebuilt", "reused", "recorded", "reused", "recorded", "reused"));
  EXPECT_THAT(expect_same_outcomes(), HasSubstr(text_of(cell.stats())));
}

TEST_F(Recording, HoldsNoWeightsOrBatchesButTheHostsNumbers) {
  const Tensor x = full(5, 0.8125), labels = full(5, 4321), gain = parameter(scalar(0.4375));
  Tape tape(cell, {x, labels});
  gradient(tape, sum(x * labels * gain * 2.75), gain);
  EXPECT_THAT(folder.read("trace"), AllOf(HasSubstr(R"({"version":2,"cell":"train")"), HasSubstr("2.75"),
                                          Not(HasSubstr("8125")), Not(HasSubstr("4321")), Not(HasSubstr("4375"))));
}

TEST_F(Recording, SizesAndIndicesThatCameFromTheDataAreKept) {
  for (const int64_t positives : {2, 2, 3, 0, 5}) {
    const Tensor x = arange(6, {float64}) - (5 - positives);
    step(cell, x, [&] {
      const Tensor chosen = masked_select(x * weight, x > 0);
      // On other elements the index is out of range, and the probability above 1.
      const Tensor is_fraction = x != round(x);
      const Tensor picked = index_select(x * weight, 0, to(is_fraction * 99, int64));
      return sum(chosen) + sum(picked) + sum(weight * one_hot(to(abs(x), int64))) + sum(bernoulli(is_fraction * 2.0));
    });
  }
  EXPECT_EQ(outcomes[2], "rebuilt");
  expect_same_outcomes();
}

TEST_F(Recording, AUsersOpKeepsItsAttributesAndWhatItsRuleDerives) {
  for (const auto& [size, width] : {std::pair(5, 4), {6, 4}, {9, 4}, {9, 2}, {3, 2}}) {
    const Tensor x = draw.reals(size);
    step(cell, x, [&, width = width] { return exp(op::call(Buckets{width}, x * weight)); });
  }
  Cell from_data("from data");
  for (const auto& [size, count] : {std::pair(5, 2.0), {6, 2.0}, {7, 3.0}, {8, 4.0}}) {
    const Tensor x = full(size, count, {float64});
    step(from_data, x, [&] { return op::call(CountedZeros{}, x) * weight; });
  }
  EXPECT_THAT(outcomes, ElementsAre("recorded", "rebuilt", "reused", "recorded", "reused",  //
                                    "recorded", "rebuilt", "rebuilt", "reused"));
  EXPECT_THAT(expect_same_outcomes(), HasSubstr("was buckets(width=4), is buckets(width=2)"));
}

TEST_F(Recording, RandomProgramsOfClosuresAndJitReplay) {
  const auto jitted = jit([&](const Tensor& x) { return cat({tanh(x * weight), x}); });
  auto declared = jit([](const Tensor& x) { return sin(x); });
  declared.set_inputs({Spec(float64, {Symbol("n", {.min = 1})})});
  const std::function<Tensor(const Tensor&)> pieces[] = {
      [&](const Tensor& x) { return jitted(x); },
      [&](const Tensor& x) { return declared(x); },
      [](const Tensor& x) { return op::call(Buckets{3}, x); },
      [](const Tensor& x) { return hook(x, [](const Tensor& gradient) { return gradient * 2; }); },
      [&](const Tensor& x) { return checkpoint([&](const Tensor& y) { return dropout(y * weight); }, x); },
      [](const Tensor& x) {
        return custom_gradient(
            x, [](const Tensors& in) { return round(in[0]); }, [](const BackwardArguments& a) { return a.seeds; })[0];
      },
      [](const Tensor& x) { return cat({x, masked_select(x, rand_like(x) < 0.5)}); },
      [](const Tensor& x) { return vjp([](const Tensor& y) { return sum(y * y); }, x).product; }};
  for (int program = 0; program < 40; ++program) {
    const Cell own;
    const uint64_t choices[] = {draw.bits(), draw.bits()};
    for (int steps = 0; steps < 8; ++steps) {
      const Tensor x = draw.reals(4 + draw.bits() % 4);
      step(own, x, [&] {
        Tensor y = x * weight;
        for (uint64_t rest = choices[draw.bits() % 2] >> 52; rest != 0; rest /= 8) y = pieces[rest % 8](y);
        return y;
      });
    }
  }
  for (const char* outcome : {"recorded", "rebuilt", "reused"}) EXPECT_GT(std::ranges::count(outcomes, outcome), 20);
  expect_same_outcomes();
}

TEST_F(Recording, CellsKeepTheirIdentitiesOptionsAndCalls) {
  Cell twin("train"), fixed("train#2", {.unknown_shapes = false}), off("\"\\\n\xff", {.cache = false}), inner;
  twin.set_inputs({Spec(float64, {Symbol({.max = 9})})});
  inner.set_inputs({Spec(float64, unknown_rank)});
  const Cell outer("outer");
  for (const int64_t size : {2, 3, 2}) {
    for (const Cell* each : {&cell, &twin, &fixed, &off}) scale(*each, size);
    const Tensor x = draw.reals(size);
    step(outer, {}, [&] { return inner([&](const Tensor& y) { return y * weight; }, x); });
  }
  cell.clear();
  scale(cell, 2);
  cell.seal();
  scale(cell, 3);
  twin.set_inputs({});
  scale(twin, 2);
  set_cache_enabled(false);
  scale(twin, 2);
  set_cache_enabled(true);
  scale(twin, 3);
  set_auto_dynamic(AutoDynamic::shape);
  const Cell automatic;
  for (const int64_t size : {2, 3}) scale(automatic, size);
  set_auto_dynamic(AutoDynamic::off);
  EXPECT_THAT(std::span(outcomes).last(7),
              ElementsAre("recorded", "interpreted", "recorded", "interpreted", "rebuilt", "recorded", "reused"));
  expect_same_outcomes();
  EXPECT_THAT(topcell("replay trace --compare").out, HasSubstr("train#2 declares float64[-1]"));
}

TEST_F(Recording, SeveralGradientsOfATapeAreOneStep) {
  const Tensor unused = parameter(ones(2));
  for (const int64_t size : {2, 2, 3}) {
    const Tensor x = draw.reals(size);
    Tape tape(cell, {x, weight, x});
    tape.watch(x);
    const Tensor y = sin(x * weight);
    const Tensor slope = tape.gradient(sum(y), x, {.differentiable = true})[0];
    gradient(tape, y, {x, unused}, {.seeds = ones_like(y), .keep = true});
    gradient(tape, y, weight, {.seeds = ones_like(y), .keep = true});
    gradient(tape, sum(slope * slope), weight);
  }
  EXPECT_EQ(cell.stats().steps, 3);
  EXPECT_THAT(expect_same_outcomes(), HasSubstr(text_of(cell.stats())));
}

TEST_F(Recording, LeavesOutAFailedBuildButNotARefusalOrACallback) {
  const Tensor x = draw.reals(2);
  Tape spoilt(cell, x);
  const Tensor loss = sum(x * weight);
  x.copy_from(1);
  EXPECT_THROW(spoilt.gradient(loss, weight), Error);
  cell.on_miss([&](const Miss& /*miss*/) { cell.seal({.throw_on_miss = true}); });
  scale(cell, 2);
  EXPECT_THROW(scale(cell, 3), Error);
  scale(cell, 2);
  EXPECT_THAT(answers(folder.read("trace")),
              ElementsAre(HasSubstr("recorded"), HasSubstr("the cell is sealed"), HasSubstr("reused")));
}

TEST_F(Recording, ThreadsThatShareACellWriteWholeLinesInItsOrder) {
  const auto train = [&](uint64_t seed) {
    Draw own(seed);
    for (int i = 0; i < 40; ++i) {
      const Tensor x = own.reals(1 + own.bits() % 3);
      Tape tape(cell, x);
      static_cast<void>(tape.gradient(sum(own.bits() % 2 ? x * weight : x + weight), weight));
    }
  };
  std::thread other(train, 1);
  train(2);
  other.join();
  EXPECT_THAT(topcell("replay trace").out, HasSubstr(text_of(cell.stats())));
}

TEST_F(Recording, EndsAfterItsStepsOrAFailedWrite) {
  cell.set_inputs({Spec(float64, {unknown})});
  start_recording(folder.path() + "/trace", {.steps = 2});
  for (const int64_t size : {2, 3, 4}) scale(cell, size);
  outcomes.pop_back();
  expect_same_outcomes();

  EXPECT_THAT(error_of([&] { start_recording(folder.path() + "/absent/trace"); }), HasSubstr("No such file"));
  start_recording("/dev/full");
  EXPECT_THAT(error_of([&] { scale(cell, 2); }), HasSubstr("/dev/full: cannot be written: No space"));
  EXPECT_EQ(error_of([&] { scale(cell, 2); }), "no error");
}

TEST_F(Recording, TheEnvironmentStartsItAndNeverOverwritesTheInput) {
  for (const int64_t size : {2, 3, 4}) scale(cell, size);
  const std::string whole = folder.read("trace");
  EXPECT_EQ(shell("TOPCELL_TRACE=again TOPCELL_TRACE_STEPS=2 \"$TOPCELL\" replay trace").status, 0);
  EXPECT_EQ(folder.read("again"), whole.substr(0, whole.rfind("{\"version")));
  EXPECT_THAT(shell("TOPCELL_TRACE=again TOPCELL_TRACE_STEPS=2x \"$TOPCELL\" replay trace").out,
              HasSubstr("TOPCELL_TRACE_STEPS must be a count"));
  EXPECT_THAT(shell("TOPCELL_TRACE=./trace \"$TOPCELL\" replay trace").err, HasSubstr("would overwrite"));
  EXPECT_EQ(folder.read("trace"), whole);
}

TEST_F(Recording, AForkedChildLeavesItToTheParent) {
  scale(cell, 2);
  EXPECT_EXIT((scale(cell, 3), stop_recording(), _exit(0)), ::testing::ExitedWithCode(0), "");
  scale(cell, 2);
  expect_same_outcomes();
}

TEST_F(Recording, AnotherProcessWithTheSameEnvironmentWritesItsOwnFile) {
  scale(cell, 2);
  // The second starts when the first has answered its step, and the first lives until the second has ended.
  const Run run = shell(R"(mkfifo answers && export TOPCELL_TRACE=again TOPCELL_TRACE_STEPS=1 &&
      { cat trace; read -r answer <answers; "$TOPCELL" replay trace >table; true; } |
      "$TOPCELL" replay - --results >answers && cat again again.[0-9]*)");
  EXPECT_EQ(run.out, folder.read("trace") + folder.read("trace")) << run.err;
}

TEST_F(Recording, AnEditedLineIsRefusedWithItsCause) {
  scale(cell, 2);
  const std::string good = folder.read("trace");
  const std::array<std::string, 3> cases[] = {
      {R"("version":2)", R"("version":3)", "of version 3, but this topcell reads versions 1 and 2"},
      {"prim.mul", "prim.hook", "prim.hook: is no primitive that a replay can run"},
      {"prim.mul", "prim.neg", "cannot take 2 inputs"},
      {R"("v2":{"dtype":"float64","shape":[2])", R"("v2":{"dtype":"float64","shape":[3])",
       "gives float64[2], but the trace says float64[3]"},
      {R"("seeded":[false])", R"("seeded":[])", "an entry for each output"},
      {R"("in":["v0")", R"("in":["v9")", "op 0: in: the name 'v9' is not defined"},
      {R"("args":{})", R"("stand_in":{"differentiable":true,"from_data":[]})", "an entry for each result"},
      {"{", "\xFF\xFE{", "save it as UTF-8"}};
  for (const auto& [from, to, cause] : cases) {
    folder.write("bad", std::string(good).replace(good.find(from), from.size(), to));
    EXPECT_THAT(topcell("replay bad 2>&1").out, HasSubstr(cause));
  }
}

/// Records a cell with a branch and a rebuild, and one whose name is markup.
class Report : public Recording {
 protected:
  Report() {
    for (const int64_t rows : {4, 4, 3, 5, 5}) {
      const Tensor x = draw.reals({rows, 2}), mask = draw.flags(rows);
      step(cell, {x, mask}, [&] { return outcomes.size() < 4 ? relu(x * weight) : tanh(x * weight); });
    }
    const Cell odd(markup);
    for (const Ints& shape : {Ints{2}, Ints{2, 2}}) {
      const Tensor x = draw.reals(shape);
      step(odd, x, [&] { return op::call(Buckets{2}, x * weight); });
    }
    stop_recording();
  }

  const std::string markup = R"(</h2><script>document.title='ran'</script><img src=x onerror="alert">&amp;)";
};

TEST_F(Report, ShowsInABrowserWithEveryNameAsText) {
  if (shell("command -v chromium").status != 0) GTEST_SKIP() << "chromium is not installed";
  std::string trace = folder.read("trace");
  for (const std::string name : {"buckets", "recording_test.cc"}) {
    for (size_t at = 0; (at = trace.find(name, at)) != trace.npos;) trace.replace(at, name.size(), "<u>");
  }
  folder.write("<i>", trace + R"({"cell": "typed", "ops": [{"op": "<u>", "args": {}, "out": []}], "outputs": []})");
  ASSERT_EQ(topcell("report '<i>' -o report.html").status, 0);
  folder.write("probe.html", "<pre></pre><xmp>" + markup +
                                 R"(</xmp><iframe src="report.html" width="900" height="600"></iframe><script>
    onload = () => {
      const page = frames[0].document, all = query => [...page.querySelectorAll(query)];
      const texts = query => all(query).map(node => node.innerText.trim()).join('|');
      const bars = all('.cell:first-of-type rect').sort((a, b) => a.getBBox().x - b.getBBox().x);
      const fills = bars.map(bar => getComputedStyle(bar).fill);
      document.querySelector('pre').textContent = [
        'bars ' + bars.filter(bar => bar.getBBox().width > 0 && bar.getBBox().height > 0).length,
        'colours ' + fills.map(fill => fills.indexOf(fill)),
        'links ' + all('a').filter(link => page.querySelector(link.getAttribute('href'))).length,
        'injected ' + all('script, img, u, i, [src]').length,
        'overflows ' + (page.documentElement.scrollWidth > 900),
        'name ' + (all('h2')[1].innerText === document.querySelector('xmp').textContent),
        texts('.misses .wide'), texts('.cell:first-of-type .paths li').replace(/\s+/g, ' '), texts('pre'),
        '|' + texts('.profile code')].join('\n');
    };</script>)");
  // The browser stays off the network and the system's buses.
  const Run run = shell(
      "DBUS_SESSION_BUS_ADDRESS=disabled: DBUS_SYSTEM_BUS_ADDRESS=disabled: HOME=$PWD chromium --headless --no-sandbox "
      "--disable-gpu --disable-background-networking --no-proxy-server --host-resolver-rules='MAP * ~NOTFOUND' "
      "--user-data-dir=profile --allow-file-access-from-files --dump-dom probe.html");
  ASSERT_EQ(run.status, 0) << run.err;
  const std::string seen = run.out.substr(0, run.out.find("</pre>"));
  EXPECT_THAT(seen, HasSubstr("bars 5\ncolours 0,1,2,1,0\nlinks 6\ninjected 0\noverflows false\nname true\n"));
  EXPECT_THAT(seen, HasSubstr("Argument 0 was float64[4, 2], is float64[3, 2]; now float64[s0, 2]."));
  EXPECT_THAT(seen, AllOf(HasSubstr("was relu, is tanh"), HasSubstr("unknown op '&lt;u&gt;'"), HasSubstr("|rebuild")));
  EXPECT_THAT(seen, ::testing::ContainsRegex("mul [^|]*5 steps from step 1.relu sum [^|]*4 steps from step 1"
                                             ".tanh sum [^|]*1 step from step 5"));
  EXPECT_THAT(seen, HasSubstr("train.set_inputs({tc::Spec(tc::float64, {tc::unknown, 2}), "
                              "tc::Spec(tc::boolean, {tc::unknown})});"
                              "|cell.set_inputs({tc::Spec(tc::float64, tc::unknown_rank)});"));
}

TEST_F(Report, PlaysItsAdviceAndEscapesNames) {
  ASSERT_EQ(topcell("report - -o report.html <trace").status, 0);
  EXPECT_THAT(folder.read("report.html"),
              AllOf(HasSubstr("2 recorded, 0 rebuilt, 3 reused"), HasSubstr("&#60;script"), Not(HasSubstr("<script"))));
}

TEST_F(Report, BadInputLeavesTheFilesAsTheyWere) {
  const std::string trace = folder.read("trace");
  folder.write("page", "earlier");
  folder.write("cut", trace.substr(0, trace.size() - 9));
  folder.write("blank", "\r\n");
  EXPECT_THAT(topcell("report cut -o page").err, HasSubstr("cut, line 7: bad JSON"));
  EXPECT_THAT(topcell("report blank -o page").err, HasSubstr("blank: has no steps"));
  EXPECT_THAT(topcell("report trace -o ./trace").err, HasSubstr("would overwrite"));
  EXPECT_THAT(topcell("report trace -o /dev/full").err, HasSubstr("No space"));
  EXPECT_EQ(folder.read("page"), "earlier");
  EXPECT_EQ(folder.read("trace"), trace);
}

}  // namespace
}  // namespace topcell::testing

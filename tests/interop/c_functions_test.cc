#include <thread>

#include "tests/interop/c_fixture.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using Handles = std::vector<Handle>;

class CFunctions : public CApi {
 protected:
  void TearDown() override {
    for (topcell_function* function : functions_) topcell_function_release(function);
    CApi::TearDown();
  }

  /// The function that `maker` gives as its last argument.
  template <class Maker, class... Given>
  topcell_function* made(Maker maker, Given... given) {
    ok(maker(given..., &functions_.emplace_back()));
    return functions_.back();
  }
  /// The tensors that `body` makes are released when it returns, as a traced function's must be.
  topcell_function* host(const std::function<Handles(const Handles&)>& body) {
    using Body = std::function<topcell_status(const Handles&, topcell_list**)>;
    auto* context = new Body([this, body](const Handles& inputs, topcell_list** list) {
      const size_t before = places();
      const Handles results = body(inputs);
      const topcell_status status = topcell_list_create(results.data(), results.size(), list);
      release_after(before);
      return status;
    });
    const topcell_function_body run = [](void* self, const Handle* inputs, size_t count, topcell_list** list) {
      return (*static_cast<Body*>(self))({inputs, inputs + count}, list);
    };
    return made(topcell_function_create, run, context, [](void* self) { delete static_cast<Body*>(self); });
  }
  topcell_function* jitted(topcell_function* function) { return made(topcell_jit, function, "f", nullptr, 0); }
  topcell_status try_run(topcell_function* function, const Handles& inputs) {
    topcell_list* list = nullptr;
    const topcell_status status = topcell_function_call(function, inputs.data(), inputs.size(), &list);
    if (list && list->count != 0) *place() = topcell_tensor_retain(list->tensors[0]);
    topcell_list_release(list);
    return status;
  }
  /// Gives the first result.
  Handle run(topcell_function* function, const Handles& inputs) {
    ok(try_run(function, inputs));
    return last();
  }
  topcell_function* sum_of_cubes() {
    return host([this](const Handles& x) { return Handles{dot(x[0], call("square", {arg(x[0])}))}; });
  }

 private:
  std::deque<topcell_function*> functions_;
};

TEST_F(CFunctions, EachWrapperGivesTheSameGradientsThroughACell) {
  topcell_function* plain = sum_of_cubes();
  topcell_function* slope = host([this](const Handles& x) {
    return Handles{call("mul", {arg(call("square", {arg(x[0])})), arg(call("mul", {arg(x[2]), arg(3.0)}))})};
  });
  topcell_function* recomputed = made(topcell_checkpoint, plain);
  for (topcell_function* f :
       {plain, jitted(plain), recomputed, jitted(recomputed), made(topcell_with_gradient, plain, slope)}) {
    topcell_cell* cell = new_cell();
    for (const size_t size : {2, 2, 3, 4}) {
      Handle x = vector(std::vector<double>(size, 2));
      topcell_tape* tape = open(cell, {x});
      ok(topcell_tape_watch(tape, &x, 1));
      EXPECT_EQ(elements_of(gradient(tape, run(f, {x}), x)), std::vector<double>(size, 12));
    }
    topcell_stats stats{};
    ok(topcell_cell_stats(cell, &stats));
    EXPECT_GE(stats.reused, 1);
    EXPECT_THAT(elements_of(run(made(topcell_hessian, f), {vector({1, 2})})), ElementsAre(6, 0, 0, 12));
  }
}

TEST_F(CFunctions, MapsGradientsAndDraws) {
  const int64_t shape[] = {2, 2};
  Handle rows = call("reshape", {arg(vector({1, 2, 3, 4})), topcell_arg_integers(nullptr, shape, 2)});
  topcell_function* slopes = made(topcell_vmap, made(topcell_grad, sum_of_cubes()), nullptr, 0);
  EXPECT_THAT(elements_of(run(slopes, {rows})), ElementsAre(3, 12, 27, 48));
  EXPECT_THAT(elements_of(run(jitted(slopes), {rows})), ElementsAre(3, 12, 27, 48));

  topcell_function* noise = host([this](const Handles& x) { return Handles{call("rand_like", {arg(x[0])})}; });
  for (const std::string randomness : {"same", "different"}) {
    const topcell_argument option = topcell_arg_text("randomness", randomness.c_str());
    const std::vector<double> drawn = elements_of(run(made(topcell_vmap, noise, &option, 1), {vector({0, 0})}));
    EXPECT_EQ(drawn[0] == drawn[1], randomness == "same");
  }
  const topcell_argument unknown_way = topcell_arg_text("randomness", "error");
  topcell_function* mapped = nullptr;
  expect_invalid(topcell_vmap(noise, &unknown_way, 1, &mapped), "must be different or same, not 'error'");
}

TEST_F(CFunctions, AMappedTensorShowsTheHostNoElements) {
  topcell_function* reads = host([](const Handles& x) {
    double element = 0;
    topcell_tensor_info info;
    DLManagedTensorVersioned* managed = nullptr;
    EXPECT_EQ(topcell_tensor_item(x[0], &element), TOPCELL_ERROR);
    EXPECT_EQ(topcell_tensor_read(x[0], TOPCELL_FLOAT64, 1, &element), TOPCELL_ERROR);
    EXPECT_EQ(topcell_tensor_describe(x[0], &info), TOPCELL_ERROR);
    EXPECT_EQ(topcell_tensor_to_dlpack_versioned(x[0], &managed), TOPCELL_ERROR);
    return x;
  });
  EXPECT_THAT(elements_of(run(made(topcell_vmap, reads, nullptr, 0), {vector({1, 2})})), ElementsAre(1, 2));
}

TEST_F(CFunctions, AJittedFunctionFollowsModesParametersAndGenerators) {
  topcell_mode* noisy = nullptr;
  topcell_generator* generator = nullptr;
  ok(topcell_mode_create(false, &noisy));
  ok(topcell_generator_create(3, &generator));
  Handle w = trainable({1, 2}), x = vector({10, 10});
  int calls = 0;
  topcell_function* f = jitted(host([&](const Handles& inputs) {
    ++calls;
    topcell_dtype dtype = TOPCELL_BOOL;
    size_t rank = 0;
    ok(topcell_tensor_type(inputs[0], &dtype, &rank));
    EXPECT_TRUE(dtype == TOPCELL_FLOAT64 && rank == 1);
    topcell_tensor_info info{};
    ok(topcell_tensor_inspect(inputs[0], &info));
    EXPECT_TRUE(info.rank == 1 && !info.is_read_only);
    ok(topcell_tensor_inspect(w, &info));
    EXPECT_TRUE(info.is_trainable && !info.data);
    bool is_noisy = false;
    ok(topcell_mode_get(noisy, &is_noisy));
    return Handles{is_noisy ? call("rand_like", {arg(inputs[0]), topcell_arg_generator("generator", generator)})
                            : call("mul", {arg(inputs[0]), arg(w)})};
  }));
  EXPECT_THAT(elements_of(run(f, {x})), ElementsAre(10, 20));
  ok(topcell_tensor_copy_from(w, vector({3, 4})));
  std::thread([&] { EXPECT_THAT(elements_of(run(f, {x})), ElementsAre(30, 40)); }).join();

  ok(topcell_mode_set(noisy, true));
  const RandomOptions same{float64, Generator(3)};
  EXPECT_EQ(elements_of(run(f, {x})), doubles(rand(2, same)));
  topcell_mode_release(noisy);
  topcell_generator_release(generator);
  EXPECT_EQ(elements_of(run(f, {x})), doubles(rand(2, same)));
  EXPECT_EQ(calls, 2);
}

TEST_F(CFunctions, AJittedFunctionFollowsElementsThatItReadsThroughTheirAddress) {
  Handle scale = vector({2}), x = vector({1, 10});
  topcell_function* f = jitted(host([&](const Handles& inputs) {
    return Handles{call("mul", {arg(inputs[0]), arg(*static_cast<const double*>(info_of(scale).data))})};
  }));
  EXPECT_THAT(elements_of(run(f, {x})), ElementsAre(2, 20));
  ok(topcell_tensor_copy_from(scale, vector({5})));
  EXPECT_THAT(elements_of(run(f, {x})), ElementsAre(5, 50));
}

TEST_F(CFunctions, ABodyThatPassesOnTheRefusalOfATraceIsCalledInstead) {
  topcell_function* draws = host([this](const Handles& x) {
    return Handles{call("add", {arg(x[0]), arg(call("ceil", {arg(call("rand_like", {arg(x[1])}))}))})};
  });
  const topcell_function_body loop = [](void* turn, const Handle* x, size_t, topcell_list** results) {
    return topcell_scan(static_cast<topcell_function*>(turn), x, 1, x + 1, 1, false, results);
  };
  topcell_function* f = jitted(made(topcell_function_create, loop, draws, nullptr));
  for (int repeat = 0; repeat < 2; ++repeat) {
    EXPECT_THAT(elements_of(run(f, {vector({10}), vector({0, 0, 0})})), ElementsAre(13));
  }
}

TEST_F(CFunctions, AFailingBodyIsReportedByEveryCallerAndLeaksNothing) {
  enum Way : uint8_t { by_status, by_exception, by_number };
  struct Failing {
    Way way;
    int calls = 0, released = 0;
  };
  // Each gives a list before it fails.
  const topcell_function_body body = [](void* context, const Handle*, size_t, topcell_list** list) {
    auto& [way, calls, released] = *static_cast<Failing*>(context);
    ++calls;
    static constexpr float element = 1;
    Handle given = nullptr;
    ok(topcell_tensor_wrap(&element, TOPCELL_FLOAT32, nullptr, nullptr, 0, true, &released, count_release, &given));
    ok(topcell_list_create(&given, 1, list));
    topcell_tensor_release(given);
    if (way == by_exception) throw std::runtime_error("no luck");
    if (way == by_number) throw 7;
    return topcell_fail("no luck");
  };
  Handle x = vector({1, 2});
  for (const Way way : {by_status, by_exception, by_number}) {
    Failing failing{way};
    topcell_function* f = made(topcell_function_create, body, &failing, nullptr);
    const std::vector<topcell_function*> callers = {f,
                                                    jitted(f),
                                                    made(topcell_checkpoint, f),
                                                    made(topcell_grad, f),
                                                    made(topcell_hessian, f),
                                                    made(topcell_jacfwd, f),
                                                    made(topcell_vmap, f, nullptr, 0),
                                                    made(topcell_with_gradient, f, f),
                                                    made(topcell_grad, made(topcell_with_gradient, sum_of_cubes(), f))};
    for (topcell_function* caller : callers) {
      const topcell_status status = try_run(caller, {x});
      expect_kind(status, TOPCELL_ERROR_CALLBACK, way == by_number ? "threw an exception" : "no luck");
      EXPECT_EQ(status, way == by_status ? TOPCELL_CALLBACK_FAILED : TOPCELL_ERROR);
    }
    // The body wraps memory, which no graph can repeat, so `jit` calls it once more after the trace has failed.
    EXPECT_EQ(failing.calls, std::ssize(callers) + 1);
    EXPECT_EQ(failing.released, failing.calls);
  }
  EXPECT_EQ(step(new_cell(), 2), TOPCELL_OUTCOME_RECORDED);
}

TEST_F(CFunctions, RefusesResultsThatDoNotFit) {
  Handle x = vector({1, 2});
  topcell_function* nothing = host([](const Handles&) { return Handles(); });
  topcell_function* null = host([](const Handles&) { return Handles(1); });
  topcell_list* list = nullptr;
  expect_invalid(try_run(null, {x}), "left result 0 null");
  expect_invalid(try_run(jitted(null), {x}), "left result 0 null");
  expect_invalid(topcell_scan(nothing, &x, 1, &x, 1, false, &list), "must give its carry of 1 tensors");
  expect_invalid(topcell_while_loop(nothing, nothing, &x, 1, &list), "the condition must give one tensor");
  expect_invalid(topcell_jit_clear(nothing), "jitted is not of the kind that topcell_jit gives");
  char* text = nullptr;
  expect_invalid(topcell_graph_text(jitted(nothing), &text), "graph is not of the kind");
  EXPECT_THAT(elements_of(run(made(topcell_grad, made(topcell_with_gradient, sum_of_cubes(), null)), {x})),
              ElementsAre(0, 0));

  Handle w = trainable({1});
  topcell_optimizer* lbfgs = nullptr;
  ok(topcell_optimizer_create("lbfgs", &w, 1, nullptr, 0, &lbfgs));
  expect_invalid(topcell_optimizer_minimize(lbfgs, sum_of_cubes(), &text), "must give a loss and 1 gradients");
  expect_invalid(topcell_optimizer_step(lbfgs, &w, &w, 1), "topcell_optimizer_minimize");
  expect_invalid(topcell_optimizer_add_group(lbfgs, &w, 1, nullptr, 0), "has no groups");
  topcell_optimizer_release(lbfgs);
  EXPECT_TRUE(!list && !text);
}

TEST_F(CFunctions, AContextIsReleasedOnceWhenTheLastUserGoes) {
  struct Own {
    int released = 0;
    topcell_function* handle = nullptr;
  } own;
  const topcell_function_body releases_itself = [](void* context, const Handle*, size_t, topcell_list**) {
    auto& self = *static_cast<Own*>(context);
    topcell_function_release(std::exchange(self.handle, nullptr));
    return self.released == 0 ? topcell_status{TOPCELL_OK} : topcell_fail("too early");
  };
  ok(topcell_function_create(releases_itself, &own, count_release, &own.handle));
  ok(try_run(own.handle, {}));
  EXPECT_EQ(own.released, 1);
  expect_invalid(topcell_function_create(nullptr, &own, count_release, &own.handle), "body is null");
  expect_invalid(topcell_function_create(releases_itself, &own, count_release, nullptr), "result is null");
  EXPECT_EQ(own.released, 3);
}

TEST_F(CFunctions, ATracedBodyMayReleaseTheTapeAroundIt) {
  Handle scale = vector({2, 3}), x = vector({1, 1});
  topcell_tape* tape = nullptr;
  ok(topcell_tape_open(nullptr, nullptr, 0, &tape));
  ok(topcell_tape_watch(tape, &scale, 1));
  topcell_function* collecting = jitted(host([&](const Handles& in) {
    topcell_tape_release(std::exchange(tape, nullptr));
    return Handles{dot(in[0], scale)};
  }));
  EXPECT_THAT(elements_of(run(collecting, {x})), ElementsAre(5));
}

TEST_F(CFunctions, ALocationThatABodySetsEndsWithIt) {
  topcell_function* f = host([this](const Handles& x) {
    EXPECT_NE(call_into(place(), "neg", {}), TOPCELL_OK);
    EXPECT_THAT(topcell_last_error(), EndsWith("(outer.py:1)"));
    ok(topcell_set_location("inner.py", 2));
    return x;
  });
  ok(topcell_set_location("outer.py", 1));
  run(f, {vector({1})});
  EXPECT_NE(call_into(place(), "neg", {}), TOPCELL_OK);
  EXPECT_THAT(topcell_last_error(), EndsWith("(outer.py:1)"));
  ok(topcell_set_location(nullptr, 0));
}

}  // namespace
}  // namespace topcell::testing

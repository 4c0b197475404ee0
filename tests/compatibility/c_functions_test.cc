#include "c_fixture.h"

namespace {

TEST_F(KeptC, JittedFunctions) {
  const topcell_argument budget = topcell_arg_integer("budget", 1 << 20);
  topcell_function* square = function(topcell_jit, binary("mul"), "square", &budget, 1);
  const topcell_spec any_length{TOPCELL_FLOAT32, 1, {TOPCELL_UNKNOWN}, nullptr, 0};
  ok(topcell_jit_set_inputs(square, &any_length, 1));
  EXPECT_THAT(elements_of(run(square, {vector({2, 3})})[0]), ElementsAre(4, 9));
  EXPECT_THAT(elements_of(run(square, {vector({1, 2, 4})})[0]), ElementsAre(1, 4, 16));
  int64_t traces = 0;
  ok(topcell_jit_traces(square, &traces));
  topcell_stats stats;
  ok(topcell_jit_stats(square, &stats));
  EXPECT_TRUE(traces == 1 && stats.reused == 1);
  EXPECT_THAT(text_from(topcell_jit_misses, square), HasSubstr(R"("cause":"first_step")"));
  ok(topcell_jit_clear(square));
  EXPECT_EQ(text_from(topcell_jit_misses, square), "[]");

  topcell_mode* training = nullptr;
  ok(topcell_mode_create(false, &training));
  ok(topcell_mode_set(training, true));
  bool is_training = false;
  ok(topcell_mode_get(training, &is_training));
  EXPECT_TRUE(is_training);
  topcell_mode_release(training);
}

TEST_F(KeptC, Derivatives) {
  topcell_function* square = binary("dot");
  topcell_tensor* x = vector({1, 3});
  EXPECT_THAT(elements_of(run(function(topcell_grad, square), {x})[0]), ElementsAre(2, 6));
  EXPECT_THAT(elements_of(run(function(topcell_grad, function(topcell_checkpoint, square)), {x})[0]),
              ElementsAre(2, 6));
  EXPECT_THAT(elements_of(run(function(topcell_hessian, square), {x})[0]), ElementsAre(2, 0, 0, 2));
  EXPECT_THAT(elements_of(run(function(topcell_jacobian, binary("mul")), {x})[0]), ElementsAre(2, 0, 0, 6));

  topcell_tensor* direction = vector({1, 10});
  const auto product = [&](auto derivative, topcell_function* of) {
    topcell_list *values = nullptr, *products = nullptr;
    ok(derivative(of, &x, 1, &direction, 1, &values, &products));
    EXPECT_EQ(kept(values).size(), 1);
    return elements_of(kept(products)[0]);
  };
  EXPECT_THAT(product(topcell_vjp, binary("mul")), ElementsAre(2, 60));
  EXPECT_THAT(product(topcell_jvp, square), ElementsAre(62));
  EXPECT_THAT(product(topcell_hvp, square), ElementsAre(2, 20));

  // Its gradient is the input times the seed, which is half of the true one.
  topcell_function* halved = function(topcell_with_gradient, binary("mul"), binary("mul"));
  EXPECT_THAT(product(topcell_vjp, halved), ElementsAre(1, 30));
  topcell_tensor* wide = call("to", {topcell_arg_tensor(nullptr, x), topcell_arg_dtype(nullptr, TOPCELL_FLOAT64)});
  const topcell_argument eps = topcell_arg_real("eps", 1e-5);
  EXPECT_EQ(text_from(topcell_gradcheck, square, &wide, 1, &eps, 1), "");
  EXPECT_NE(text_from(topcell_gradcheck, halved, &wide, 1, nullptr, 0), "");
}

TEST_F(KeptC, MappedFunctionsAndJacobians) {
  const int64_t dims[] = {0, TOPCELL_UNMAPPED};
  const topcell_argument options[] = {topcell_arg_integers("in_dims", dims, 2), topcell_arg_integer("out_dims", 1),
                                      topcell_arg_text("randomness", "same")};
  topcell_tensor* x = vector({1, 3});
  topcell_function* outer = function(topcell_vmap, binary("mul"), options, 3);
  EXPECT_THAT(elements_of(run(outer, {x, vector({1, 10})})[0]), ElementsAre(1, 3, 10, 30));
  for (const auto jacobian : {topcell_jacfwd, topcell_jacrev}) {
    const Handles blocks = run(function(jacobian, binary("mul")), {x, vector({5, 7})});
    EXPECT_THAT(elements_of(blocks.at(0)), ElementsAre(5, 0, 0, 7));
    EXPECT_THAT(elements_of(blocks.at(1)), ElementsAre(1, 0, 0, 3));
  }
}

TEST_F(KeptC, LoopsAndBranches) {
  topcell_tensor* zero = call("scalar", {topcell_arg_real(nullptr, 0)});
  topcell_tensor* x = vector({1, 2, 3});
  const Handles totals = listed(topcell_scan, binary("add", 2), &zero, 1, &x, 1, true);
  EXPECT_THAT(elements_of(totals[0]), ElementsAre(6));
  EXPECT_THAT(elements_of(totals[1]), ElementsAre(6, 5, 3));

  topcell_tensor* const carry[] = {vector({2}), vector({5})};
  EXPECT_THAT(elements_of(listed(topcell_while_loop, binary("lt"), binary("add", 2), carry, 2)[0]), ElementsAre(7));
  topcell_tensor* no = call("scalar", {topcell_arg_bool(nullptr, false)});
  EXPECT_THAT(elements_of(listed(topcell_cond, no, binary("add"), binary("mul"), carry, 2)[0]), ElementsAre(10));
}

TEST_F(KeptC, Graphs) {
  const char* text = "topcell graph 2\nfunc @square(%x: float32[n]) {\n  %y = mul(%x, %x)\n  return %y\n}\n";
  topcell_function* square = function(topcell_graph_parse, text, nullptr);
  EXPECT_THAT(text_from(topcell_graph_text, square), HasSubstr("mul(%x, %x)"));
  EXPECT_THAT(text_from(topcell_graph_dot, square), HasSubstr("digraph"));
  EXPECT_EQ(text_from(topcell_graph_infer, square, nullptr, 0), R"([{"dtype":"float32","shape":[-1]}])");
  EXPECT_THAT(elements_of(run(function(topcell_graph_gradient, square, true), {vector({3})})[0]), ElementsAre(6));
  topcell_function* layer = function(topcell_graph_read, stored("layer.graph").c_str(), "layer");
  EXPECT_THAT(elements_of(run(layer, {vector({1, 2}), vector({3, 4})})[0]), ElementsAre(11));
}

TEST_F(KeptC, Minimising) {
  topcell_tensor* w = make(topcell_parameter, vector({3}), "w");
  // The loss is w² / 2, whose gradient is w.
  const topcell_function_body objective = [](void*, topcell_tensor* const* inputs, size_t, topcell_list** results) {
    double weight = 0;
    ok(topcell_tensor_item(inputs[0], &weight));
    const double loss = weight * weight / 2;
    topcell_tensor* given[] = {nullptr, inputs[0]};
    ok(topcell_tensor_from_memory(&loss, TOPCELL_FLOAT64, nullptr, 0, given));
    const topcell_status status = topcell_list_create(given, 2, results);
    topcell_tensor_release(given[0]);
    return status;
  };
  const topcell_argument evaluations = topcell_arg_integer("max_eval", 10);
  topcell_optimizer* lbfgs = nullptr;
  ok(topcell_optimizer_create("lbfgs", &w, 1, &evaluations, 1, &lbfgs));
  EXPECT_THAT(
      text_from(topcell_optimizer_minimize, lbfgs, function(topcell_function_create, objective, nullptr, nullptr)),
      HasSubstr(R"("stop":"small_gradient")"));
  EXPECT_NEAR(elements_of(w)[0], 0, 1e-6);
  topcell_list* state = nullptr;
  ok(topcell_optimizer_state_list(lbfgs, &state));
  EXPECT_THAT(std::span(state->names, state->count), testing::Contains(testing::StrEq("moves")));
  topcell_list_release(state);
  topcell_optimizer_release(lbfgs);
}

}  // namespace

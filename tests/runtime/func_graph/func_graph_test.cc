#include <topcell/jit.h>
#include <topcell/op/dependence.h>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/stored_names.h"
#include "runtime/shapes/attributes.h"
#include "tests/support/graph_texts.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::string two_layers = R"(
func @net(%x: float64[n, 3], %w: float64[3, 4], %v: float64[4, 2]) {
  %h = @layer(%x, %w)
  %y = @layer(weight=%v, input=%h)
  %halves = split(%y, 1, dim=1)
  %left = %halves[0]
  %right = %halves[1]
  %loss = mul(%left, %right)
  return (%loss, %h)
}

func @layer(%input, %weight) {
  %product = matmul(%input, %weight)
  %out = tanh(%product)
  return %out
}
)";

Tensor two_layers_in_code(const Tensors& in) {
  const Tensors halves = split(tanh(matmul(tanh(matmul(in[0], in[1])), in[2])), 1, 1);
  return halves[0] * halves[1];
}

Tensors arguments_for(int64_t batch) {
  Draw draw(batch);
  return {draw.reals({batch, 3}), draw.reals({3, 4}), draw.reals({4, 2})};
}

Tensors gradients_of(const std::function<Tensor(const Tensors&)>& function, const Tensors& arguments) {
  Tape tape;
  tape.watch(arguments);
  return tape.gradient(sum(function(arguments)), arguments).values();
}

TEST(FuncGraph, IsBuiltFromAnOpInOneCall) {
  const FuncGraph graph = FuncGraph::of_op("sub", 2);
  EXPECT_EQ(graph({scalar(5), scalar(3)})[0].item<int>(), 2);
  EXPECT_THAT(graph.infer({Spec(float32, {unknown, 1}), Spec(float64, {3})}),
              ElementsAre(Abstract{float64, {unknown, 3}}));
  EXPECT_THAT(error_of([&] { graph(scalar(5)); }), HasSubstr("@sub takes 2 arguments, but is given 1"));
  EXPECT_THAT(error_of([&] { graph.infer(); }), HasSubstr("@sub, %x0: parameter %x0 needs a type"));
  EXPECT_THAT(error_of([] { FuncGraph::of_op("relu", 2); }), HasSubstr("relu takes (input), but is given 2"));
}

TEST(FuncGraph, IsBuiltNodeByNode) {
  FuncGraph graph("f");
  const NodeId x = graph.parameter("x", Spec(float32, {Symbol("n"), 2}));
  const NodeId joined = graph.call("cat", {graph.tuple({x, x}), {"dim", graph.value(Scalar(1))}});
  EXPECT_THAT(error_of([&] { graph.verify(); }), HasSubstr("@f returns nothing"));
  graph.set_output(graph.call("prim.sum", {joined, {"dims", graph.value(Ints{1})}}, "1"));
  graph.annotate();
  EXPECT_EQ(printed(graph), R"(
func @f(%x: float32[n, 2]) {
  %2: float32[n, 4] = cat((%x, %x), dim=1)
  %1: float32[n] = prim.sum(%2, dims=[1])
  return %1
}
)");
  EXPECT_THAT(doubles(graph(tensor({{1.0, 2.0}}))[0]), ElementsAre(6));
  EXPECT_THAT(error_of([&] { graph.parameter("x"); }), HasSubstr("%x is defined twice"));
  EXPECT_THAT(error_of([&] { graph.item(NodeId{99}, 0); }), HasSubstr("@f has no node 99"));
  EXPECT_THAT(error_of([&] { graph.parameter("y", Spec(float32, {Symbol("k", {.min = 1})})); }), HasSubstr("rules"));
}

TEST(FuncGraph, RunsAndDifferentiatesLikeCode) {
  const FuncGraph graph = parsed(two_layers);
  const auto first = [&](const Tensors& in) { return graph(in)[0]; };
  const auto jitted = jit(first);
  const FuncGraph gradient = parsed(printed(gradient_graph(graph)));
  for (const int64_t batch : {5, 1, 0, 7}) {
    const Tensors arguments = arguments_for(batch);
    EXPECT_TRUE(same_bits(first(arguments), two_layers_in_code(arguments)));
    EXPECT_TRUE(same_bits(jitted(arguments), two_layers_in_code(arguments)));
    const Tensors expected = gradients_of(two_layers_in_code, arguments);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(same_bits(gradients_of(first, arguments)[i], expected[i]));
      EXPECT_TRUE(same_bits(gradient(arguments)[i], expected[i]));
    }
  }
}

TEST(FuncGraph, NamesTheOpThatFailsWhenItRunsJitted) {
  const auto jitted = jit(FuncGraph::of_op("embedding", 2));
  for (const Tensor& weight : {ones({5, 2}), parameter(ones({5, 2}))}) {
    const Tape tape;
    EXPECT_THAT(error_of([&] { jitted(Tensors{tensor({5}), weight}); }), HasSubstr("size 5, in embedding"));
  }
}

TEST(FuncGraph, HasAGradientOfItsGradient) {
  const FuncGraph cube =
      parsed("func @f(%x: float64[?], %unused: float64[], %i: int64[]) { %y = pow(%x, 3) return %y }");
  const Tensors second =
      gradient_graph(gradient_graph(cube))({tensor({1, 2}, {float64}), scalar(1, {float64}), scalar(1)});
  ASSERT_EQ(second.size(), 2);
  EXPECT_THAT(doubles(second[0]), ElementsAre(6, 12));
  EXPECT_THAT(doubles(second[1]), ElementsAre(0));
  EXPECT_THAT(error_of([] { gradient_graph(parsed("func @f(%i: int64[]) { return %i }")); }), HasSubstr("floating"));
}

TEST(FuncGraph, KeepsSizesSymbolic) {
  FuncGraph graph = parsed(R"(func @f(%x: float32[n, t, 6], %y: float32[m]) {
    %shape = shape_of(%x)
    %flat = reshape(%x, [-1, 6])
    %back = reshape(%flat, %shape)
    return %back })");
  graph.annotate();
  EXPECT_THAT(printed(graph), HasSubstr("%flat: float32[?, 6] = "));
  EXPECT_THAT(printed(graph), HasSubstr("%back: float32[n, t, 6] = "));
}

TEST(FuncGraph, TakesASizeFromDataAsDeclared) {
  const FuncGraph graph = parsed("func @f(%n: int64[]) { %s: int64[2] = randperm(%n) %y = rand(%s) return %y }");
  EXPECT_THAT(graph.infer(), ElementsAre(Abstract{float32, {unknown, unknown}}));
}

TEST(FuncGraph, ChecksTypesWhenItRuns) {
  const FuncGraph graph = parsed("func @f(%x: float32[n], %y: float32[n, 2]) { return %x }");
  EXPECT_EQ(error_of([&] { graph({ones(3), ones({4, 2})}); }),
            "f:2:25: the tensor is declared as float32[n, 2], where n is 3, but is float32[4, 2]");
  EXPECT_THAT(error_of([&] { graph({ones(3), ones({3, 3})}); }), HasSubstr("but is float32[3, 3]"));
  EXPECT_THAT(error_of([&] { graph({ones(3, {float64}), ones({3, 2})}); }), HasSubstr("f:2:9: "));
}

TEST(FuncGraph, RefusesCyclesAndSurvivesLongChains) {
  FuncGraph first("first");
  FuncGraph last = first;
  for (int i = 0; i < 50000; ++i) {
    const FuncGraph next("next");
    last.set_output(last.call(next, {}));
    last = next;
  }
  EXPECT_THAT(error_of([&] { last.call(first, {}); }), HasSubstr("a cycle of calls: @next calls @first"));
  last.set_output(last.value(ones(1)));
  EXPECT_THAT(error_of([&] { first({}); }), HasSubstr("calls nest more than 128 deep"));

  FuncGraph chain;
  NodeId node = chain.parameter("x");
  for (int i = 0; i < 50001; ++i) node = chain.call("neg", {node});
  chain.set_output(node);
  EXPECT_EQ(parsed(printed(chain))(scalar(2))[0].item<int>(), -2);
}

TEST(GraphManager, ListsSubGraphsAndUsers) {
  const FuncGraph graph = parsed(two_layers);
  const GraphManager manager(graph);
  ASSERT_EQ(manager.sub_graphs().size(), 1);
  EXPECT_EQ(manager.sub_graphs()[0].name(), "layer");
  const NodeId h = manager.users(graph.parameters()[0]).at(0);
  EXPECT_EQ(graph.node(h).name, "h");
  ASSERT_EQ(manager.users(h).size(), 2);
  EXPECT_EQ(graph.node(manager.users(h)[0]).name, "y");
  EXPECT_EQ(manager.users(h)[1], graph.output());
}

TEST(GraphManager, ReplacesAndWrapsNodes) {
  FuncGraph graph = parsed("func @f(%x) { %a = relu(%x) %b = add(%a, %a) return %b }");
  GraphManager manager(graph);
  const NodeId x = graph.parameters()[0];
  const NodeId a = manager.users(x)[0];
  manager.replace(a, graph.call("mul", {x, graph.value(Scalar(3))}, "tripled"));
  manager.replace(x, graph.call("neg", {x}, "negated"));
  manager.replace(graph.output(), graph.call("abs", {graph.output()}, "a"));
  EXPECT_EQ(printed(graph), R"(
func @f(%x) {
  %negated = neg(%x)
  %tripled = mul(%negated, 3)
  %b = add(%tripled, %tripled)
  %a = abs(%b)
  return %a
}
)");
  EXPECT_EQ(graph(scalar(2))[0].item<int>(), 12);
  EXPECT_THAT(error_of([&] { manager.users(a); }), HasSubstr("has no node"));
}

TEST(Dependence, OfAPublicOpFollowsFromHowItReadsItsArguments) {
  using enum op::Dependence;
  EXPECT_EQ(op::dependence("reshape", "shape"), value);
  EXPECT_EQ(op::dependence("mean", "keepdim"), value);
  EXPECT_EQ(op::dependence("linear", "bias"), shape);
  EXPECT_EQ(op::dependence("cat", "tensors"), shape);
  EXPECT_EQ(op::dependence("rand", "shape"), value);
  EXPECT_THAT(error_of([] { op::dependence("resphae", "shape"); }), HasSubstr("no op has this name"));
  EXPECT_THAT(error_of([] { op::dependence("reshape", "dim"); }), HasSubstr("no parameter 'dim'"));
  for (const OpEntry& entry : op_table().ops) {
    for (const std::string_view name : entry.parameter_names()) {
      if (name != "input" && name != "other" && name != "weight" && name != "dim") continue;
      EXPECT_EQ(op::dependence(entry.name, name), name == "dim" ? value : shape) << entry.name << ' ' << name;
    }
  }
}

FuncGraph::Value drawn_like(const Attribute::Value& attribute, Draw& draw) {
  const auto small = [&] { return static_cast<int64_t>(draw.bits() % 7) - 2; };
  if (std::holds_alternative<DType>(attribute)) return op::to_text(static_cast<DType>(draw.bits() % 8));
  if (const auto* list = std::get_if<Ints>(&attribute)) {
    Ints drawn = *list;
    for (size_t i = 0; i < list->size(); ++i) drawn[i] = small();
    for (int64_t dim = 0; list->empty() && dim < 5; ++dim) {
      if (draw.bits() % 4 == 0) drawn.push_back(dim);
    }
    return drawn;
  }
  return std::get<Scalar>(attribute).dtype() == boolean ? Scalar(draw.bits() % 2 == 0) : Scalar(small());
}

Tensor drawn_operand(Draw& draw, op::Dependence dependence) {
  const bool holds_sizes = dependence == op::Dependence::value;
  Ints shape;
  for (uint64_t rank = draw.bits() % (holds_sizes ? 2 : 5); rank > 0; --rank) shape.push_back(draw.bits() % 4);
  constexpr DType dtypes[] = {float32, float32, float32, float32, int64, int64, boolean, float64};
  return to(draw.integers(shape, 5) - 1, holds_sizes ? int64 : dtypes[draw.bits() % 8]);
}

class AnyPrimitive : public ::testing::TestWithParam<const detail::Definition*> {};

TEST_P(AnyPrimitive, RunsAsInferredOrIsRefusedWhateverAFileGivesIt) {
  const detail::Definition& definition = *GetParam();
  const std::vector<uint64_t> blank(definition.attribute_words);
  EXPECT_EQ(attributes_of({&definition, blank.data()}).empty(), blank.empty()) << "its attributes have no names";
  Draw draw;
  for (int trial = 0; trial < 300; ++trial) {
    FuncGraph graph;
    std::vector<FuncGraph::Argument> arguments;
    const detail::Signature& signature = definition.signature;
    const size_t count = signature.parameters + (signature.variadic ? draw.bits() % 4 - 1 : 0);
    Tensor operand;
    for (size_t i = 0; i < count; ++i) {
      if (i == 0 || signature.of(i) != signature.of(i - 1) || draw.bits() % 2)
        operand = drawn_operand(draw, signature.of(i));
      arguments.emplace_back(graph.value(operand));
    }
    for (const auto& [name, value] : attributes_of({&definition, blank.data()})) {
      arguments.emplace_back(name, graph.value(drawn_like(value, draw)));
    }
    graph.set_output(graph.call(stored_name_of(definition), arguments));
    Tensors results;
    if (error_of([&] { results = graph({}); }) != "no error") continue;
    const std::vector<Abstract> inferred = graph.infer();
    ASSERT_EQ(inferred.size(), results.size());
    for (size_t k = 0; k < results.size(); ++k) {
      EXPECT_EQ(inferred[k].dtype, results[k].dtype()) << graph;
      EXPECT_EQ(inferred[k].shape.size(), results[k].rank()) << graph;
    }
  }
}

TEST_P(AnyPrimitive, HasAStoredNameThatLeadsBackToIt) {
  EXPECT_EQ(primitive_stored_as(stored_name_of(*GetParam())), GetParam()) << "add a row to stored_names.cc";
}

TEST(StoredNames, OutliveARenamingInTheLibrary) {
  EXPECT_STREQ(primitive_stored_as("prim.flat_places")->name, "flat_positions");
  EXPECT_EQ(stored_name_of(*find_primitive("flat_positions")), "prim.flat_places");
  EXPECT_FALSE(is_stored_name("prim.flat_positions"));
  EXPECT_FALSE(is_stored_name("flat_places"));
}

INSTANTIATE_TEST_SUITE_P(Table, AnyPrimitive, ::testing::ValuesIn(op_table().primitives),
                         [](const auto& tested) { return tested.param->name; });

}  // namespace
}  // namespace topcell::testing

#include <topcell/graph.h>

#include "checks.h"

namespace {

using Kind = tc::FuncGraph::Node::Kind;

TEST(KeptGraphs, BuiltByHand) {
  const tc::FuncGraph add = tc::FuncGraph::of_op("add", 2);
  tc::FuncGraph f("f");
  const tc::NodeId x = f.parameter("x", tc::Spec(tc::float32, {tc::Symbol("n")}));
  const tc::NodeId active = f.call("relu", {x}, "active");
  const tc::NodeId dims = f.value(tc::FuncGraph::Value(tc::Ints{0}));
  const tc::NodeId total = f.call("sum", {active, {"dim", dims}});
  const tc::NodeId pair = f.tuple({total, x});
  const tc::NodeId first = f.item(pair, 0);
  f.set_output(f.call(add, {first, x}));
  f.verify();
  EXPECT_TRUE(holds(f(reals({2, -1}))[0], {4, 1}));
  EXPECT_EQ(printed(f.infer({tc::Spec(tc::float32, {3})})[0]), "float32[3]");
  EXPECT_TRUE(holds(tc::gradient_graph(f, {.optimize = false})(reals({2, -1}))[0], {3, 1}));

  EXPECT_TRUE(f.name() == "f" && f.parameters() == std::vector{x} && f.nodes().size() == 7);
  EXPECT_TRUE(f.node(x).kind == Kind::parameter && f.node(pair).kind == Kind::tuple &&
              f.node(first).kind == Kind::item);
  EXPECT_TRUE(f.node(dims).kind == Kind::value && std::holds_alternative<tc::Ints>(f.node(dims).value));
  EXPECT_TRUE(f.node(active).kind == Kind::call && f.node(active).name == "active" && f.node(active).op == "relu");
  const tc::FuncGraph::Argument named = f.node(total).arguments[1];
  EXPECT_TRUE(named.name == "dim" && named.node == dims && f.node(f.output()).callee.has_value());
  f.annotate();
  EXPECT_TRUE(f.node(total).type.has_value());

  tc::GraphManager manager(f);
  EXPECT_TRUE(manager.sub_graphs().at(0) == add && manager.users(active) == std::vector{total});
  manager.replace(active, f.call("neg", {x}));
  EXPECT_TRUE(holds(f(reals({2, -1}))[0], {1, -2}));
}

TEST(KeptGraphs, AFunctionIsANode) {
  const tc::FuncGraph negate = tc::FuncGraph::of_op("neg", 1);
  tc::FuncGraph f("f");
  const tc::NodeId function = f.function(negate);
  EXPECT_TRUE(f.node(function).kind == Kind::function && f.node(function).callee == negate);
}

TEST(KeptGraphs, Text) {
  const tc::FuncGraph f = tc::parse_graphs("topcell graph 1\nfunc @f(%x) {\n%y = neg(%x)\nreturn %y }", "f.graph")[0];
  EXPECT_TRUE(f.node(f.output()).line == 3 && f.node(f.output()).column > 0);
  EXPECT_TRUE(holds(tc::parse_graphs(tc::graph_text({f}))[0](reals({2}))[0], {-2}));
  EXPECT_EQ(printed(f), tc::graph_text({f}));
  EXPECT_THAT(tc::graph_dot({f}), HasSubstr("digraph"));
}

TEST(KeptGraphs, OfACell) {
  const tc::Tensor w = tc::parameter(reals({1}));
  auto step = tc::value_and_grad([&] { return tc::sin(w); }, w);
  step();
  const tc::CellGraphs graphs = tc::graphs_of(step.cell(), {.optimize = true}).at(0);
  EXPECT_THAT(printed(graphs.forward), HasSubstr("sin"));
  EXPECT_THAT(printed(graphs.gradient), HasSubstr("cos"));
}

}  // namespace

#include "grad/passes/passes.h"

#include "grad/passes/memory_plan.h"
#include "grad/runner/runner.h"
#include "runtime/func_graph/lowering.h"
#include "tests/support/graph_texts.h"

namespace topcell::testing {
namespace {

using Pass = void (*)(Graph&);

/// Elements that tell near-identities apart, and 3 for each unknown size.
Tensors hard_arguments(const Graph& graph) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const double special[] = {-0.0, 0.0, infinity, 1e-30};
  Draw draw;
  Tensors arguments;
  for (const ValueId parameter : graph.parameters) {
    Ints shape;
    for (const SizeOrSymbol dim : graph.shape_of(parameter)) shape.push_back(dim.is_symbol() ? 3 : dim.size());
    std::vector<double> elements = doubles(draw.reals(shape));
    if (arguments.empty()) std::copy_n(special, std::min(elements.size(), std::size(special)), elements.begin());
    arguments.push_back(tensor(elements, shape, {graph.values[parameter].dtype}));
  }
  return arguments;
}

/// The text after the passes. They must leave a sound graph that gives the same bits.
std::string after(std::initializer_list<Pass> passes, const std::string& before) {
  const FuncGraph original = parsed(before);
  ir::NamedGraph lowered = ir::lower(original);
  for (const Pass pass : passes) {
    pass(lowered.graph);
    lowered.graph.verify();
  }
  const Tensors arguments = hard_arguments(lowered.graph);
  const Tensors expected = original(arguments);
  const PoolVector<Tensor> results = Runner(lowered.graph).run({arguments.begin(), arguments.end()});
  for (size_t k = 0; k < expected.size(); ++k) EXPECT_TRUE(same_bits(results[k], expected[k])) << "result " << k;
  return printed(ir::raise(lowered, original.name()));
}

void expect_unchanged(Pass pass, const std::string& text) { EXPECT_EQ(after({pass}, text), after({}, text)); }

TEST(DeadCode, DropsWhatNoResultNeedsButNoEffect) {
  EXPECT_EQ(after({passes::remove_dead_code}, R"(
func @f(%x: float32[n]) {
  %unused = exp(%x)
  %also_unused = neg(%unused)
  %drawn = rand([2])
  %y = tanh(%x)
  return %y
})"),
            R"(
func @f(%x: float32[n]) {
  %1: int64[2] = prim.draw_key()
  %2: float32[n] = prim.tanh(%x)
  return %2
}
)");
}

TEST(Layouts, AreKeptBetweenTwoPermutations) {
  EXPECT_EQ(after({passes::keep_layouts, passes::simplify_algebra, passes::remove_dead_code}, R"(
func @f(%x: float32[n, 2, 4], %y: float32[n, 2, 4], %scale: float32[]) {
  %a = permute(%x, [1, 2, 0])
  %b = permute(%y, [1, 2, 0])
  %c = tanh(%a)
  %d = mul(%c, %scale)
  %e = gt(%d, %b)
  %back = permute(%d, [2, 0, 1])
  %further = permute(%e, [1, 0, 2])
  return (%back, %further)
})"),
            R"(
func @f(%x: float32[n, 2, 4], %y: float32[n, 2, 4], %scale: float32[]) {
  %1: float32[n, 2, 4] = prim.tanh(%x)
  %2: float32[n, 2, 4] = prim.mul(%1, %scale)
  %3: bool[n, 2, 4] = prim.gt(%2, %y)
  %4: bool[4, 2, n] = prim.permute(%3, order=[2, 1, 0, 3, 4, 5, 6, 7])
  return (%2, %4)
}
)");
}

TEST(Layouts, ChangeNothingThatIsNeededAsItIsOrMixesLayouts) {
  expect_unchanged(passes::keep_layouts, R"(
func @f(%x: float32[n, n, n], %y: float32[n, n, n], %row: float32[1, n, n]) {
  %a = permute(%x, [1, 2, 0])
  %given = exp(%a)
  %after_given = neg(%given)
  %unpermuted = add(%a, %y)
  %b = permute(%y, [2, 0, 1])
  %otherwise = add(%a, %b)
  %c = permute(%row, [1, 2, 0])
  %broadcast = add(%a, %c)
  %first = transpose(%after_given)
  %second = transpose(%unpermuted)
  %third = transpose(%otherwise)
  %fourth = transpose(%broadcast)
  return (%given, %first, %second, %third, %fourth)
})");
}

TEST(CommonSubexpressions, MergeOnlyWithEqualInputsAndAttributes) {
  EXPECT_EQ(after({passes::merge_common_subexpressions}, R"(
func @f(%x: float32[n, n]) {
  %a = exp(%x)
  %b = exp(%x)
  %c = sum(%a, 0)
  %d = sum(%b, 0)
  %e = sum(%b, 1)
  %f = sub(%d, %e)
  %g = sub(%e, %c)
  return (%f, %g)
})"),
            R"(
func @f(%x: float32[n, n]) {
  %1: float32[n, n] = prim.exp(%x)
  %2: float32[n] = prim.sum(%1, dims=[0])
  %3: float32[n] = prim.sum(%1, dims=[1])
  %4: float32[n] = prim.sub(%2, %3)
  %5: float32[n] = prim.sub(%3, %2)
  return (%4, %5)
}
)");
}

TEST(CommonSubexpressions, MergeNeitherEffectsNorAcrossThem) {
  expect_unchanged(passes::merge_common_subexpressions, R"(
func @f(%x: float32[n]) {
  %a = exp(%x)
  %first = prim.draw_key()
  %second = prim.draw_key()
  %b = exp(%x)
  return (%a, %b)
})");
}

TEST(Constants, FoldWhenSmallAndMergeByTheirBits) {
  EXPECT_EQ(after({passes::fold_constants, passes::merge_common_subexpressions}, R"(
func @f(%x: float32[n]) {
  %six = mul(float32[]{2}, 3)
  %a = add(%x, %six)
  %b = add(%x, 6)
  %c = mul(%x, 0.0)
  %d = mul(%x, -0.0)
  %large = expand(%six, [65])
  return (%a, %b, %c, %d, %large)
})"),
            R"(
func @f(%x: float32[n]) {
  %1: float32[n] = prim.add(%x, float32[]{6.0})
  %2: float32[n] = prim.mul(%x, float32[]{0.0})
  %3: float32[n] = prim.mul(%x, float32[]{-0.0})
  %4: float32[65] = prim.expand(float32[]{6.0}, int64[1]{65})
  return (%1, %1, %2, %3, %4)
}
)");
}

TEST(Algebra, DropsExactIdentities) {
  EXPECT_EQ(after({passes::simplify_algebra, passes::remove_dead_code}, R"(
func @f(%x: float32[n, 4], %row: float32[4]) {
  %a = mul(1, %x)
  %b = div(%a, 1)
  %c = add(%b, -0.0)
  %d = sub(%c, 0)
  %e = neg(%d)
  %f = neg(%e)
  %g = to(%f, "float32")
  %h = permute(%g, [0, 1])
  %flat = reshape(%h, [-1])
  %shape = shape_of(%x)
  %back = reshape(%flat, %shape)
  %wide = expand(%row, %shape)
  %y = add(%back, %wide)
  return %y
})"),
            R"(
func @f(%x: float32[n, 4], %row: float32[4]) {
  %1: float32[n, 4] = prim.add(%x, %row)
  return %1
}
)");
}

TEST(Algebra, DropsTheCloneOfAKernelsResultAlone) {
  EXPECT_EQ(after({passes::simplify_algebra}, "func @f(%x: float32[n]) { %y = tanh(%x) %z = clone(%y) return %z }"),
            after({passes::simplify_algebra}, "func @f(%x: float32[n]) { %y = tanh(%x) return %y }"));
  expect_unchanged(passes::simplify_algebra, "func @f(%x: float32[n]) { %y = clone(%x) return %y }");
  expect_unchanged(passes::simplify_algebra,
                   "func @f(%x: float32[n, 2]) { %t = transpose(%x) %y = clone(%t) return %y }");
}

TEST(Algebra, KeepsWhatDiffersForSomeValueOrShape) {
  for (const std::string call : {"add(%x, 0)", "add(0, %x)", "sub(%x, -0.0)", "sub(0, %x)", "mul(%x, 0)", "sub(%x, %x)",
                                 "div(%x, %x)", "div(1, %x)", "mul(%x, float32[2, 1]{1, 1})", "to(%x, \"float64\")"}) {
    expect_unchanged(passes::simplify_algebra, "func @f(%x: float32[4]) { %y = " + call + " return %y }");
  }
  expect_unchanged(passes::simplify_algebra, R"(
func @f(%x: float32[4]) {
  %wide = expand(%x, [2, 4])
  %y = add(%wide, %x)
  %square = reshape(%x, [2, 2])
  %turned = transpose(%square)
  return (%y, %turned)
})");
}

TEST(Algebra, KeepsCopiesWhereAnEffectMayWrite) {
  expect_unchanged(passes::simplify_algebra,
                   "func @f(%x: float32[n]) { %y = mul(%x, 1) %k = prim.draw_key() return %y }");
}

TEST(Products, TakeInTransposesAndAccumulation) {
  EXPECT_EQ(after({passes::fold_into_products, passes::remove_dead_code}, R"(
func @f(%total: float32[4, 5], %a: float32[n, 4], %b: float32[5, n]) {
  %at = transpose(%a)
  %bt = transpose(%b)
  %product = matmul(%at, %bt)
  %sum = add(%product, %total)
  return %sum
})"),
            R"(
func @f(%total: float32[4, 5], %a: float32[n, 4], %b: float32[5, n]) {
  %1: float32[4, 5] = prim.matmul(%a, %b, %total, transpose_a=true, transpose_b=true, accumulate=true)
  return %1
}
)");
}

TEST(Products, StayApartFromOtherSumsAndPermutations) {
  for (const std::string body : {
           "%p = matmul(%m, %m) %y = add(%p, %m) return (%y, %p)",
           "%p = matmul(%m, %m) %y = add(%p, %batch) return %y",
           "%p = matmul(%m, %m) %k = prim.draw_key() %y = add(%p, %m) return %y",
           "%t = transpose(%batch, 0, 1) %y = matmul(%t, %batch) return %y",
           "%t = transpose(%batch) %y = matmul(%t, %m) return %y",
       }) {
    expect_unchanged(passes::fold_into_products, "func @f(%m: float32[n, n], %batch: float32[n, n, n]) {" + body + "}");
  }
}

TEST(Fusion, MakesOneNodeOfAChainWithItsBroadcastsAndSums) {
  EXPECT_EQ(after({passes::fuse_elementwise}, R"(
func @f(%x: float32[n, 4], %row: float32[4]) {
  %a = mul(%x, %row)
  %b = tanh(%a)
  %c = add(%b, 1)
  %total = sum(%c, 0)
  return (%b, %total)
})"),
            R"(
func @f(%x: float32[n, 4], %row: float32[4]) {
  %1 = @fused(%x, %row, float32[]{1.0})
  %2: float32[n, 4] = %1[0]
  %3: float32[4] = %1[1]
  return (%2, %3)
}

func @fused(%x0: float32[n, 4], %x1: float32[4], %x2: float32[]) {
  %1: float32[n, 4] = prim.mul(%x0, %x1)
  %2: float32[n, 4] = prim.tanh(%1)
  %3: float32[n, 4] = prim.add(%2, %x2)
  %4: float32[4] = prim.sum(%3, dims=[0])
  return (%2, %4)
}
)");
}

TEST(Fusion, StopsAtEffectsProductsAndOtherShapes) {
  for (const std::string body : {
           "%a = exp(%x) %k = prim.draw_key() %y = neg(%a) return %y",
           "%a = exp(%x) %p = matmul(%a, %a) %y = neg(%p) return %y",
           "%a = exp(%row) %y = mul(%x, %a) return %y",
       }) {
    expect_unchanged(passes::fuse_elementwise, "func @f(%x: float32[n, n], %row: float32[n]) {" + body + "}");
  }
}

/// One line for each node, with the input that it writes over and the values that are freed after it.
std::string plan_of(const std::string& text) {
  const auto [graph, names, symbols] = ir::lower(parsed(text));
  const auto name = [&, &names = names](ValueId value) {
    return " %" + (value < std::ssize(names) ? names[value] : std::to_string(value + 1 - names.size()));
  };
  const passes::MemoryPlan plan(graph);
  std::string lines;
  for (int32_t n = passes::MemoryPlan::at_start; n < std::ssize(graph.nodes); ++n) {
    lines += n < 0 ? std::string("\nstart") : graph.nodes[n].definition->name;
    if (n >= 0 && plan.donors[n] != passes::MemoryPlan::no_donor) lines += " over" + name(plan.donors[n]);
    for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
      if (plan.freed_after[value] == n) lines += ", free" + name(value);
    }
    lines += '\n';
  }
  return lines;
}

TEST(MemoryPlan, FreesAfterTheLastUseAndWritesOverWhatDies) {
  EXPECT_EQ(plan_of(R"(
func @f(%x: float32[n, n], %row: float32[n], %unused: float32[n]) {
  %1 = exp(%x)
  %2 = mul(%row, %1)
  %3 = add(%x, %2)
  %4 = matmul(%3, %3)
  %5 = neg(%4)
  %6 = lt(%5, %4)
  return (%4, %6)
})"),
            R"(
start, free %unused
exp
mul over %1, free %row, free %1
add over %2, free %x, free %2
matmul, free %3
neg
lt, free %5
)");
}

}  // namespace
}  // namespace topcell::testing

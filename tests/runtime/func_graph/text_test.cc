#include <cstring>
#include <locale>
#include <sstream>

#include "tests/support/graph_texts.h"

namespace topcell::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

const std::string every_form = R"text(
func @main(%x: float32[n, ?, 3, "2 n"], %"a b": bool[], %untyped) {
  %flag = true
  %reals = float64[2, 3]{-0.0, inf, -inf, nan, nan_fff8000000000001, 5e-324}
  %none = int32[0, 2]{}
  %closure = opaque
  %"größe" = "ä \"\\ \x0a\x00\xff"
  %pair = (%x, uint8[]{255})
  %first: float32[n, ?, 3, ?] = %pair[0]
  %1 = cat((%x, %x), dim=-9223372036854775808)
  %2 = @"odd name"(%1, "k k"=[1, -2])
  %3 = add(%2, 1e+300)
  %4 = prim.to(%3, dtype="float16")
  %5 = prim.hook(opaque, %4)
  %6 = prim.jit(%closure, %5, phase=3)
  return (%6, %x)
}

func @"odd name"(%y, %"k k") {
  return ()
}
)text";

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

TEST(GraphText, PrintsBackAsItWasRead) { EXPECT_EQ(printed(parsed(every_form)), every_form); }

TEST(GraphText, ReadsOtherSpellingsAlike) {
  const std::string clean = version_line + every_form;
  for (const std::string& text :
       {"\xef\xbb\xbf" + clean, replaced(clean, "\n", "\r\n"), replaced(clean, "\n", " # a \"comment\r"),
        replaced(clean, "\n", "\t"), replaced(replaced(clean, "3]", "3,]"), "%x)", "%x, )"), "# title\n\n" + clean}) {
    EXPECT_EQ(graph_text(parse_graphs(text)), clean);
  }
}

TEST(GraphText, IgnoresTheLocale) {
  struct Comma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    std::string do_grouping() const override { return "\1"; }
  };
  const std::locale before = std::locale::global(std::locale(std::locale(), new Comma));
  std::ostringstream out;
  out << parsed(every_form);
  std::locale::global(before);
  EXPECT_EQ(out.str(), version_line + every_form);
}

TEST(GraphText, KeepsEveryBitOfEveryDtype) {
  Draw draw;
  for (const DType dtype :
       {uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64, complex64, complex128}) {
    std::vector<uint64_t> words(4096);
    for (uint64_t& word : words) word = draw.bits() | (draw.bits() % 8 == 0 ? uint64_t{0x7ff} << 52 : 0);
    const int64_t count = std::ssize(words) * 8 / item_size(dtype);
    FuncGraph graph;
    graph.set_output(graph.value(from_memory(words.data(), count, dtype, count)));
    const Tensor read = parsed(printed(graph))({})[0];
    ASSERT_EQ(read.numel(), count);
    EXPECT_EQ(std::memcmp(read.body().data, words.data(), words.size() * 8), 0) << dtype;
  }
}

TEST(GraphText, KeepsAnyName) {
  Draw draw;
  for (int trial = 0; trial < 500; ++trial) {
    std::string name;
    while (name.empty() || draw.bits() % 3 != 0) name += static_cast<char>(draw.bits());
    FuncGraph callee(name);
    callee.set_output(callee.parameter(name, Spec(float32, {Symbol(name)})));
    FuncGraph graph(name);
    graph.set_output(graph.call(callee, {{name, graph.value(name, name)}}));
    const FuncGraph read = parsed(printed(graph));
    EXPECT_EQ(printed(read), printed(graph));
    EXPECT_EQ(read.name(), name);
    EXPECT_EQ(std::get<std::string>(read.node(read.nodes()[0]).value), name);
  }
}

TEST(GraphText, GivesEveryFunctionWithTheUncalledFirst) {
  const std::vector<FuncGraph> graphs = parse_graphs(
      version_line + "func @helper() { return () } func @a() { %r = @helper() return %r } func @b() { return () }");
  ASSERT_EQ(graphs.size(), 3);
  EXPECT_EQ(graphs[0].name() + graphs[1].name() + graphs[2].name(), "abhelper");
}

TEST(GraphText, SaysWhereAndWhyItIsWrong) {
  const std::pair<std::string, std::string> cases[] = {
      {"%y = relu(%x", "f:4:1: expected ',' or ')', but found 'return'"},
      {"%y = rulu(%x)", "f:3:6: there is no op named rulu"},
      {"%y = prim.rulu(%x)", "f:3:6: there is no primitive named prim.rulu"},
      {"%y = @g(%x)", "f:3:6: there is no function named @g"},
      {"%y = relu(%y)", "f:3:11: %y is not defined before this use"},
      {"%y = relu(x)", "f:3:11: expected a value, but found x"},
      {"%y = relu(neg(%x))", "f:3:11: a call cannot be an argument"},
      {"%x = relu(%x)", "f:3:1: %x is defined twice"},
      {"%y = relu(%x, %x)", "f:3:6: relu takes (input), but is given 2 arguments"},
      {"%y = relu()", "f:3:6: relu: argument 'input', a tensor, is missing"},
      {"%y = sum(%x, axis=1)", "f:3:6: sum takes (input, dim, keepdim), and no axis"},
      {"%y = sum(%x, input=%x)", "f:3:6: sum is given input twice"},
      {"%y = sum(dim=1, %x)", "f:3:6: an argument without a name follows one with"},
      {"%y = @id()", "f:3:6: @id takes 1 arguments, and is given none for a"},
      {"%y = @f(%x)", "f:3:6: a cycle of calls"},
      {"%y = matmul(%x, %x)", "f:3:6: matmul(float32[2, 3], float32[2, 3]): inner sizes must match"},
      {"%y: float32[3, 2] = relu(%x)", "f:3:21: the tensor is declared as float32[3, 2], but is float32[2, 3]"},
      {"%y = @id(1)", "f:6:10: what a function returns must be a tensor, such as float32[]{1.0}; called at f:3:6"},
      {"%y = %x[1]", "f:3:6: index 1 is out of range"},
      {"%y = ((%x))", "f:3:7: expected a %name or a value"},
      {"%y = prim.add(%x)", "f:3:6: prim.add takes 2 inputs, but is given 1"},
      {"%y = prim.add(%x, 1)", "f:3:6: a primitive's input must be a tensor"},
      {"%y = prim.sum(%x)", "f:3:6: prim.sum needs its attribute dims"},
      {"%y = prim.sum(%x, dims=%x)", "f:3:6: attribute dims must be a number, a list"},
      {"%y = prim.sum(%x, dims=[0], axis=1)", "f:3:6: sum has no attribute 'axis'"},
      {"%y = prim.hook(opaque, %x)", "f:3:6: prim.hook works on a closure"},
      {"%y = prim.call_hook(%x, %x)", "f:3:6: prim.call_hook works on a closure"},
      {"%y = prim.custom_gradient(opaque, outputs=-4)", "f:3:6: prim.custom_gradient works on a closure"},
      {"%y = prim.call_backward(opaque, inputs=9)", "f:3:6: prim.call_backward works on a closure"},
      {"%y = prim.jit_backward(phase=1)", "f:3:6: prim.jit_backward works on a closure"},
      {"%y = prim.write_buffer(%x, %x)", "f:3:6: prim.write_buffer works on a closure or a buffer"},
      {"%y = float32[3]{1, 2}", "f:3:6: tensor([3]): the shape's size and the elements must match"},
      {"%y = float32[n]{1}", "f:3:6: the sizes of a tensor value must be numbers"},
      {"%y = uint8[1]{256}", "f:3:15: 256 is out of range"},
      {"%y = float16[1]{1e9}", "f:3:17: 1e9 is out of range"},
      {"%y = complex64[1]{1, 2, 3}", "f:3:6: each complex element is two numbers, but one is left over"},
      {"%y = float32[1]{nan_0}", "f:3:17: nan_0 is no NaN of float32"},
      {"%y = 99999999999999999999", "f:3:6: 99999999999999999999 is out of range"},
      {"%y = 1.5.2", "f:3:6: expected a number, but found '1.5.2'"},
      {"%y: float[2] = relu(%x)", "f:3:5: unknown dtype 'float'"},
      {"%y: float32[-1] = relu(%x)", "f:3:13: expected a size, a symbol or '?'"},
      {"%y = \"open", "f:3:6: these quotes are not closed"},
      {R"(%"é" = "\q")", "f:3:8: the only escapes"},
  };
  for (const auto& [line, message] : cases) {
    const std::string text = "func @f(%x: float32[2, 3]) {\n" + line + "\nreturn %x\n}\nfunc @id(%a) { return %a }";
    EXPECT_THAT(error_of([&] { parsed(text).infer(); }), StartsWith(message));
    EXPECT_THAT(error_of([&] { parsed(text)(ones({2, 3})); }), StartsWith(message));
  }
  EXPECT_THAT(error_of([] { parse_graphs(""); }), StartsWith("text:1:1: expected the line 'topcell graph 2'"));
  EXPECT_THAT(error_of([] { parse_graphs("\xff\xfet"); }), HasSubstr("is UTF-16 or UTF-32; save it as UTF-8"));
  EXPECT_THAT(error_of([] { parse_graphs("topcell graph 3"); }), StartsWith("text:1:15: this is version 3"));
  EXPECT_THAT(error_of([] { parsed("func @f() { return () }\r\nfunc @f() {"); }), StartsWith("f:3:6: @f is defined"));
  EXPECT_THAT(error_of([] { parsed("func @f() { %r = @g() return %r }\nfunc @g() { %r = @f() return %r }"); }),
              StartsWith("f:3:18: a cycle of calls: @g calls @f"));
  EXPECT_THAT(error_of([] { read_graphs("missing.graph"); }), HasSubstr("missing.graph"));
}

TEST(GraphText, RefusesEveryCutOffFunction) {
  for (size_t length = 0; length + 1 < every_form.size(); ++length) {
    EXPECT_THAT(error_of([&] { parsed(every_form.substr(0, length)); }), StartsWith("f:")) << length;
  }
}

TEST(GraphDot, KeepsNamesAsText) {
  const std::string dot =
      graph_dot({parsed(R"(func @f(%"a\"]; b\\N&lt;") { %y = neg(%"a\"]; b\\N&lt;") return %y })")});
  EXPECT_THAT(dot, HasSubstr(R"(f0_0 [label="%\"a\\\"]; b\\\\N&amp;lt;\"")"));
  EXPECT_THAT(dot, HasSubstr("f0_0 -> f0_1;"));
  EXPECT_THAT(dot, HasSubstr("f0_1 -> f0;"));
  EXPECT_THAT(dot, Not(HasSubstr("&lt;")));
}

}  // namespace
}  // namespace topcell::testing

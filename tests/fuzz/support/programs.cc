#include "tests/fuzz/support/programs.h"

#include <topcell/cell.h>
#include <topcell/creation.h>
#include <topcell/memory.h>
#include <topcell/ops/math.h>
#include <topcell/tape.h>

#include "runtime/modes/observer.h"

namespace topcell::fuzz {
namespace {

class SizeGuard final : public Observer {
 public:
  SizeGuard() {
    const ScopedValue beyond_any_pause(thread_state.last_serial, UINT64_MAX - 1);
    open();
  }

  void record(detail::Primitive /*op*/, op::Inputs /*inputs*/, std::span<const Tensor> results) override {
    for (const Tensor& result : results) {
      double span = 1;
      for (int dim = 0; dim < result.rank(); ++dim) span *= std::max<double>(1, result.body().sizes[dim]);
      if (span > 4096) throw Error("too large to fuzz");
    }
  }
  bool computed(uint64_t /*id*/) const override { return false; }
  bool tracks(const Tensor& /*tensor*/) const override { return false; }
};

}  // namespace

bool succeeds_in_small(const std::function<void()>& action) {
  set_pool_limit(4 << 20);
  const SizeGuard guard;
  return succeeds(action);
}

Tensor tensor_of_type(const Spec& type) {
  Ints shape;
  for (const Spec::Dim& dim : type.dims()) shape.push_back(dim.size < 0 ? 2 : dim.size);
  const Tensor blank = zeros(shape);
  return remainder(arange(blank.numel()), 2).reshape(shape).to(type.dtype());
}

std::vector<std::string> graph_texts() {
  constexpr const char* bodies[] = {
      "%a = matmul(%m, float32[3]{1, -0.0, nan_ffc00000}) %b = gelu(%a, approximate=\"tanh\") %y = pow(%b, 2.5)",
      "%parts = split(%m, [1, 2], dim=1) %a = %parts[1] %b = cat((%a, %m), 1) %y = stack((%b, %b), dim=-1)",
      "%a: float32[n, ?] = @\"odd name\"(%m, \"k k\"=%m) # a comment\n %y = to(%a, \"float64\")",
      "%a = conv2d(%x, %x, padding=1) %b = max_pool2d(%a, 2) %y = adaptive_avg_pool2d(%b, [2, 2])",
      "%a = conv_transpose2d(%x, %x, stride=2) %y = avg_pool2d(%a, [2, 3], padding=1, ceil_mode=true)",
      "%a = pad(%x, [1, 2, 0, 1], \"reflect\") %y = interpolate(%a, size=[3, 5], mode=\"bilinear\")",
      "%a = layer_norm(%m, [3]) %b = softmax(%a, 1) %y = cross_entropy(%b, %i, label_smoothing=0.1)",
      "%a = group_norm(%x, 2) %b = rms_norm(%a, [4]) %y = batch_norm(%b, training=true)",
      "%a = index_select(%m, 1, %i) %b = index_add(%m, 1, %i, %a) %y = embedding(%i, %b)",
      "%k = argsort(%m, 1) %a = gather(%m, 1, %k) %b = scatter_add(%a, 1, %k, %m) %t = topk(%b, 2) %y = %t[0]",
      "%a = slice(%x, 2, 1, 4, 2) %b = permute(%a, [3, 1, 0, 2]) %s = shape_of(%a) %y = reshape(%b, %s)",
      "%a = flip(%m, [1]) %b = roll(%a, [1], [1]) %c = tile(%b, [2, 1]) %d = tril(%c) %y = diagonal(%d)",
      "%a = cumsum(%m, 1) %b = logsumexp(%a, [0], true) %c = expand(%b, [4, 3]) %d = prod(%c, [0]) %y = amax(%d)",
      "%c = gt(%m, 0) %a = where(%c, %m, -inf) %b = clamp(%a, -1, 1e+3) %y = masked_select(%b, %c)",
      "%a = scaled_dot_product_attention(%x, %x, %x, is_causal=true) %y = einsum(\"...ii,abij->j\", (%a, %x))",
      "%a = dropout(%m, 0.5) %b = select(%a, 0, -1) %c = unsqueeze(%b, 0) %y = huber_loss(%c, %c)"};
  std::vector<std::string> texts;
  for (const std::string body : bodies) {
    texts.push_back("topcell graph 1\nfunc @f(%x: float32[2, 2, 4, 4], %m: float32[n, 3], %i: int64[n]) {\n" + body +
                    "\nreturn (%y, uint8[]{255})\n}\nfunc @\"odd name\"(%a, %\"k k\") { return %a }");
  }
  return texts;
}

Tensors arguments_for(const FuncGraph& graph) {
  Tensors arguments;
  for (const NodeId id : graph.parameters()) {
    arguments.push_back(tensor_of_type(graph.node(id).type.value_or(Spec(float32, {2, 3}))));
  }
  return arguments;
}

void differentiate(const std::function<Tensors(const Tensors&)>& function, const Tensors& arguments) {
  Tensors sources;
  for (const Tensor& argument : arguments) {
    if (is_floating(argument.dtype())) sources.push_back(argument);
  }
  const Cell cell("fuzz");
  for (int step = 0; step < 3; ++step) {
    Tape tape(cell, arguments);
    tape.watch(sources);
    const Tensor result = function(arguments)[0];
    tape.gradient(result, sources, {.seeds = ones_like(result)});
  }
}

void require_round_trip(const std::vector<FuncGraph>& graphs) {
  const std::string text = graph_text(graphs);
  try {
    require(graph_text(parse_graphs(text)) == text, "this prints back the same:\n" + text);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    require(false, "this parses:\n" + text + error.what());
  }
}

}  // namespace topcell::fuzz

#include <onnx/onnx_pb.h>
#include <topcell/creation.h>
#include <topcell/onnx.h>

#include <random>

#include "tests/fuzz/support/programs.h"
#include "tests/interop/onnx/model_files.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* bytes, size_t size, size_t room);

namespace topcell::fuzz {
namespace {

namespace protobuf = google::protobuf;

/// Changes one field of a message. A changed byte would seldom leave the lengths around it right.
class FieldMutator {
 public:
  explicit FieldMutator(unsigned seed) : random_(seed) {}

  void mutate(::onnx::ModelProto& model) {
    ::onnx::GraphProto& graph = *model.mutable_graph();
    if (graph.node().empty() || below(3) == 0) return change(model);
    ::onnx::NodeProto& node = *graph.mutable_node(below(graph.node_size()));
    const ::onnx::NodeProto& other = graph.node(below(graph.node_size()));
    if (below(2) == 0 || other.input().empty() || node.input().empty()) return change(node);
    node.set_input(below(node.input_size()), std::string(other.input(below(other.input_size()))));
  }

 private:
  int below(size_t count) { return static_cast<int>(random_() % count); }

  int64_t integer() {
    constexpr int64_t edges[] = {INT64_MIN, INT32_MIN, 100, INT32_MAX, int64_t{1} << 32, int64_t{1} << 62, INT64_MAX};
    return below(3) == 0 ? edges[below(std::size(edges))] : below(12) - 3;
  }

  std::string text(std::string old, bool holds_elements) {
    if (holds_elements && old.size() >= 8) {
      const int64_t number = integer();
      return old.replace(8 * below(old.size() / 8), 8, reinterpret_cast<const char*>(&number), 8);
    }
    const size_t size = old.size();
    old.resize(size + 32);
    old.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(old.data()), std::max<size_t>(size, 1), old.size()));
    return old;
  }

  void change(protobuf::Message& message) {
    using Field = protobuf::FieldDescriptor;
    const protobuf::Reflection& access = *message.GetReflection();
    std::vector<const Field*> fields;
    access.ListFields(message, &fields);
    if (fields.empty()) return;
    const Field* field = fields[below(fields.size())];
    const int at = field->is_repeated() ? below(access.FieldSize(message, field)) : -1;
    if (below(12) == 0) return at < 0 ? access.ClearField(&message, field) : access.RemoveLast(&message, field);
    switch (field->cpp_type()) {
      case Field::CPPTYPE_MESSAGE:
        return change(at < 0 ? *access.MutableMessage(&message, field)
                             : *access.MutableRepeatedMessage(&message, field, at));
      case Field::CPPTYPE_INT64:
        if (at < 0) return access.SetInt64(&message, field, integer());
        if (below(5) == 0) return access.AddInt64(&message, field, integer());
        return access.SetRepeatedInt64(&message, field, at, integer());
      case Field::CPPTYPE_STRING:
        if (at >= 0) return access.SetRepeatedString(&message, field, at, below(2) ? "" : text("a", false));
        return access.SetString(&message, field, text(access.GetString(message, field), field->name() == "raw_data"));
      default: return;  // changed bytes serve the fields of a fixed length
    }
  }

  std::mt19937 random_;
};

}  // namespace

std::vector<std::string> seeds() {
  constexpr const char* bodies[] = {
      "a = Conv<pads = [1, 0, 0, 1], strides = [1, 2], group = 1>(x, w, b__0) y = GlobalAveragePool(a)",
      "y = ConvTranspose<auto_pad = \"SAME_UPPER\", output_padding = [0, 0], dilations = [1, 2]>(x, w, b__0)",
      "a, k = MaxPool<kernel_shape = [2, 2], ceil_mode = 1>(x) y = AveragePool<kernel_shape = [2, 1], pads = [1, 0, 1, "
      "0]>(a)",
      "a, c, d = BatchNormalization<training_mode = 1>(x, b__0, b__0, mean, mean) y, k = Dropout<seed = 1>(a)",
      "a = LayerNormalization<axis = -2>(m, b__0) c = InstanceNormalization(x, b__0, b__0) y = Softmax<axis = 1>(a)",
      "a = Gemm<transB = 1, alpha = 2.0>(m, m, b__0) c = MatMul(a, m) y = Einsum<equation = \"ij,kj->ik\">(c, a)",
      "s = Shape<start = 1>(x) a = Gather(s, pair) c = Concat<axis = 0>(last, a) d = Reshape(x, c) y = Flatten<axis = "
      "2>(d)",
      "a = Slice(x, one, last, one, last) c = Unsqueeze(m, one) d = Squeeze(c, one) y = Transpose<perm = [1, 0]>(d)",
      "a, c = Split<axis = 1>(x) s = SplitToSequence<axis = 1>(m, pair) d = SequenceAt(s, zero) y = Tile(d, pair)",
      "p = Concat<axis = 0>(pair, pair) a = Pad<mode = \"edge\">(m, p) c = Trilu<upper = 0>(a, zero) y = "
      "CumSum<reverse = 1>(c, zero)",
      "a = Resize<mode = \"cubic\">(m, , b__0) y = Resize<nearest_mode = \"floor\">(a, , , pair)",
      "a, c = LSTM<hidden_size = 1, direction = \"bidirectional\">(t, lstm, lstm, , i) y = GRU<hidden_size = 1, "
      "linear_before_reset = 1>(t, gru, gru)",
      "a, k = TopK<axis = 1>(m, one) c = GatherElements<axis = 1>(m, k) d = ArgMax<select_last_index = 1>(c) y = "
      "ReduceL2<axes = [0]>(c)",
      "n = Size(m) r = Range(zero, n, n) a = ConstantOfShape(pair) c = Expand(a, pair) e = Equal(pair, one) y = "
      "Where(e, c, m)",
      "a = Cast<to = 7>(m) c = Mod<fmod = 1>(a, pair) d = Div(c, last) k = Constant<value_float = 6.0>() e = "
      "Identity(w) y = Clip(m, , k)",
      "e = Equal(one, last) y = If<then_branch = p () => (float a) { a = Neg(m) }, else_branch = q () => (float a) "
      "<float[1] c = {2.0}> { a = own.twice<by = 0.5>(c) }>(e)",
      "y, a = Loop<body = p (int64 j, bool c, float a) => (bool c, float d, float e) { d = Neg(a) e = Abs(m) }>(zero, "
      ", m)",
      "y, a = Scan<num_scan_inputs = 1, scan_output_axes = [1], body = p (float a, float c) => (float d, float e) { d "
      "= "
      "Add(a, c) e = Abs(d) }>(m, m)",
      "s = SplitToSequence(m) u = SequenceInsert(s, m, zero) v = SequenceErase(u) c = SequenceMap<body = p (float a) "
      "=> "
      "(float d) { d = Neg(a) }>(v) y = ConcatFromSequence<axis = 0>(c)",
      "a = GatherND(x, pair) c = ScatterND<reduction = \"max\">(x, pair, a) d = OneHot(i, one, b__0) y, e = "
      "Unique<axis = 1>(c)",
      "a, c, d, e = Attention<is_causal = 1, softcap = 2.0>(x, x, x, , x, x) y = RotaryEmbedding<interleaved = 1, "
      "num_heads = 1>(t, t, t)",
      "q, s, z = DynamicQuantizeLinear(x) a = QLinearConv(q, s, z, q, s, z, s, z) c = MatMulInteger(q, q, z) y = "
      "DequantizeLinear<axis = 1>(a, b__0)",
      "a = SpaceToDepth<blocksize = 2>(x) c = DepthToSpace<blocksize = 2>(a) d = LRN<size = 2>(c) y = "
      "LpPool<kernel_shape = [2, 2]>(d)",
      "r = Concat<axis = 1>(m, m) a = RoiAlign<output_height = 2>(x, r, i) c = Col2Im(t, pair, pair) y = "
      "Resize<mode = \"linear\", antialias = 1>(m, , , pair)",
      "a = RNN<hidden_size = 1, clip = 1.0>(t, t, t) y = SoftmaxCrossEntropyLoss<ignore_index = 1>(m, i, b__0)"};
  const NamedTensors weights{{"w", ones({2, 2, 2, 2})}, {"b.0", ones(2)},         {"mean", ones(2)},
                             {"lstm", ones({2, 4, 1})}, {"gru", ones({1, 3, 1})}, {"pair", tensor({1, 1})},
                             {"one", tensor({1})},      {"last", tensor({-1})},   {"zero", scalar(0)}};
  std::vector<std::string> models;
  for (const std::string body : bodies) {
    NamedTensors used = weights;
    std::erase_if(used, [&](const NamedTensor& weight) {
      return body.find(weight.name[0] == 'b' ? "b__0" : weight.name) == body.npos;
    });
    const std::string text =
        "g (float[n, 2, 4, 4] x, float[n, 2] m, float[k, n, 1] t, int32[n] i) => (float y) {" + body + "}";
    const std::string function = "twice <by> (a) => (b) { c = Elu<alpha: float = @by>(a) b = Add(c, c) }";
    models.push_back(testing::model_bytes({.text = text, .initializers = used, .opset = 23, .functions = {function}}));
    models.push_back(testing::model_bytes({.text = text,
                                           .initializers = used,
                                           .producer = "pytorch",
                                           .signature = "x: USER_INPUT\np_w: PARAMETER target='w'\n",
                                           .folded_from = {{"b.0", "['w']"}},
                                           .calls = {{"y", "(args = (%x, %p_w), kwargs = {})"}}}));
  }
  write_scratch("data", std::string(64, '\0'));
  models.push_back(testing::model_bytes({.text = "g (float[2] x) => (float y) { y = Mul(x, w) }",
                                         .initializers = {{"w", ones(2)}},
                                         .data_file = "data"}));
  return models;
}

void feed(const std::string& input) {
  const std::string path = write_scratch("input.onnx", input);
  succeeds_in_small([&] {
    const onnx::Model model(path);
    succeeds([&] { onnx::save(write_scratch("saved.onnx", ""), model); });
    // A loop may rightly never end. Loading runs none.
    if (input.find("Loop") != std::string::npos) return;
    succeeds([&] {
      Tensors arguments;
      for (const auto& [name, type] : model.inputs()) arguments.push_back(tensor_of_type(type));
      differentiate([&](const Tensors& inputs) { return model(inputs); }, arguments);
    });
    succeeds([&] { require_round_trip({model.graph()}); });
    const onnx::Model headless(path, {.without_head = true});
  });
}

}  // namespace topcell::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* bytes, size_t size, size_t room, unsigned seed) {
  ::onnx::ModelProto model;
  if (seed % 4 == 0 || !model.ParseFromArray(bytes, static_cast<int>(size))) return LLVMFuzzerMutate(bytes, size, room);
  topcell::fuzz::FieldMutator(seed).mutate(model);
  return model.SerializeToArray(bytes, static_cast<int>(room)) ? model.ByteSizeLong() : size;
}

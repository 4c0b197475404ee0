// A cell's decisions depend on a step's path, sizes, declarations and request, so those are what a line holds.

#include "dynamic/recording/step_recorder.h"

#include <cmath>
#include <complex>

#include "dynamic/cell/tape_state.h"
#include "dynamic/recording/recording_file.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/stored_names.h"
#include "runtime/shapes/attributes.h"
#include "runtime/shapes/operation_builder.h"

namespace topcell::recording {
namespace {

using Selection = detail::CellState::Selection;

constinit std::atomic<int64_t> numbered_tapes{0};

/// Whether a replay cannot run the op: it is the user's, or it acts on a closure, a jitted function or a generator.
bool needs_stand_in(const detail::Definition& definition) { return definition.has_effect || !is_built_in(definition); }

std::string value_name(int32_t slot) { return "v" + std::to_string(slot); }

Json list_json(Extents numbers) { return Json::array_t(numbers.begin(), numbers.end()); }

Json number_json(Scalar number) {
  if (number.dtype() == boolean) return number.as<bool>();
  if (number.dtype() == int64) return number.as<int64_t>();
  const auto real = number.as<double>();
  if (std::isnan(real)) return "nan";
  if (std::isinf(real)) return real > 0 ? "inf" : "-inf";
  return real;
}

/// The data of a 0-d tensor.
Json element_json(const Tensor& tensor) {
  if (is_complex(tensor.dtype())) {
    const auto number = tensor.item<std::complex<double>>();
    return Json::array({number_json(number.real()), number_json(number.imag())});
  }
  if (is_floating(tensor.dtype())) return Json::array({number_json(tensor.item<double>())});
  return Json::array({tensor.dtype() == boolean ? Json(tensor.item<bool>()) : Json(tensor.item<int64_t>())});
}

Json attributes_json(detail::Primitive op) {
  Json all = Json::object();
  for (const auto& [name, value] : attributes_of(op)) {
    Json& member = all[std::string(name)];
    if (const auto* dtype = std::get_if<DType>(&value)) member = name_of(*dtype);
    if (const auto* list = std::get_if<Ints>(&value)) member = list_json({list->data(), list->size()});
    if (const auto* number = std::get_if<Scalar>(&value)) member = number_json(*number);
  }
  return all;
}

/// For each result, the dims whose sizes the op's rule does not derive from its inputs' sizes.
Json dims_from_data_json(detail::Primitive op, op::Inputs inputs, size_t result_count) {
  SizeEmitter emitter;
  std::vector<Inferred> given(inputs.size()), results(result_count);
  std::vector<Inferred*> pointers;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_operand = op.definition->signature.of(i) == op::Dependence::value;
    given[i].type.dtype = inputs[i].dtype();
    for (const int64_t size : sizes_of(inputs[i])) given[i].type.shape.push_back(is_operand ? size : emitter.leaf(0));
    pointers.push_back(&given[i]);
  }
  OperationBuilder(emitter).build(op, pointers, results);
  Json all = Json::array();
  for (const Inferred& result : results) {
    Json& dims = all.emplace_back(Json::array());
    for (int dim = 0; dim < result.type.shape.rank(); ++dim) {
      if (emitter.is_opaque(emitter.find(result.type.shape[dim]))) dims.push_back(dim);
    }
  }
  return all;
}

class StepRecorder final : public StepObserver {
 public:
  explicit StepRecorder(const detail::TapeState& tape) : tape_(tape) {}

  /// Notes what the tape does not keep, and what may be gone by the time of the gradient.
  void record(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results) override {
    tape_.require_whole();
    if (results.empty()) return;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const NodeInfo input = tape_.slots()[tape_.find(inputs[i])].info;
      if (op.definition->signature.of(i) == op::Dependence::value && input.dtype == int64) {
        data_[input.slot] = inputs[i].to_vector<int64_t>();
      } else if (input.kind == NodeInfo::Kind::constant && input.rank == 0) {
        data_[input.slot] = element_json(inputs[i]);
      }
    }
    if (needs_stand_in(*op.definition)) {
      dims_from_data_[tape_.find(results[0])] = dims_from_data_json(op, inputs, results.size());
    }
  }

  Selection witness(const Request& request, bool keep, const std::function<Selection()>& decide) override {
    const std::lock_guard lock(RecordingFile::mutex());
    if (!RecordingFile::current()) return decide();
    if (keep && number_ == 0) number_ = ++numbered_tapes;
    // A miss's callback may call the cell, or end the recording.
    const size_t earlier_calls = RecordingFile::current()->waiting_calls(tape_.cell());
    const int64_t earlier_misses = miss_count();
    Selection selection{};
    try {
      selection = decide();
    } catch (...) {
      // A build that fails leaves the cell as it was, and would not fail in a replay.
      if (miss_count() != earlier_misses) write(request, earlier_calls);
      throw;
    }
    write(request, earlier_calls);
    return selection;
  }

 private:
  int64_t miss_count() const {
    const Explanation explanation = tape_.cell()->explain();
    return std::ssize(explanation.misses) + explanation.omitted;
  }

  void write(const Request& request, size_t earlier_calls) const {
    RecordingFile* file = RecordingFile::current();
    if (!file) return;
    Json line = Json::object();
    if (number_ != 0) line["tape"] = number_;
    add_leaves(line);
    Json ops = Json::array();
    for (int32_t node = 1; node < std::ssize(tape_.entries()); ++node) ops.push_back(op_json(node, *file));
    line["ops"] = std::move(ops);
    add_request(line, request);
    file->write_step(tape_.cell(), earlier_calls, std::move(line));
  }

  Json value_json(int32_t slot) const {
    Json value = {{"dtype", name_of(tape_.slots()[slot].info.dtype)}, {"shape", list_json(tape_.sizes(slot))}};
    if (const auto data = data_.find(slot); data != data_.end()) value["data"] = data->second;
    return value;
  }

  /// The values that no op of the step has made. Slots are numbered as they first appear: see Note [A path].
  void add_leaves(Json& line) const {
    using enum NodeInfo::Kind;
    Json inputs = Json::object(), parameters = Json::object(), constants = Json::object();
    int32_t next_slot = 0;
    for (int32_t node = 0; node < std::ssize(tape_.entries()); ++node) {
      const DynamicDetectNodeInfo info = tape_.info(node);
      for (int i = 0; i < info.input_count(); ++i) {
        const NodeInfo input = info.input(i);
        const bool is_new = input.slot == next_slot;
        // An argument that is a parameter, or repeats another, refers to that value.
        if (node == 0 && (!is_new || input.kind == parameter)) {
          append_member(inputs, "input" + std::to_string(i), '%' + value_name(input.slot));
        }
        if (!is_new) continue;
        ++next_slot;
        Json value = value_json(input.slot);
        if (input.kind == parameter && !input.needs_gradient) value["frozen"] = true;
        Json& group = input.kind == argument ? inputs : input.kind == parameter ? parameters : constants;
        append_member(group, value_name(input.slot), std::move(value));
      }
      next_slot += info.result_count();
    }
    line["inputs"] = std::move(inputs);
    line["parameters"] = std::move(parameters);
    line["constants"] = std::move(constants);
  }

  /// The members that say which op it is.
  Json identity_json(int32_t node, RecordingFile& file) const {
    const DynamicDetectNodeInfo info = tape_.info(node);
    const detail::Definition& definition = info.definition();
    if (&definition == &Journal::watch_marker) return {{"op", "watch"}};
    if (&definition == &Journal::declaration_marker) {
      const Specs& specs = std::ranges::lower_bound(tape_.declarations(), node, {}, &Declaration::node)->specs;
      return {{"op", "declare"}, {"specs", specs_json(*specs)}};
    }
    if (!needs_stand_in(definition)) {
      return {{"op", stored_name_of(definition)}, {"args", attributes_json(info.primitive())}};
    }
    const bool has_results = info.result_count() != 0;
    const Json from_data = has_results ? dims_from_data_.at(tape_.entries()[node].first_result) : Json::array();
    return {{"op", file.stand_in_name(info)},
            {"stand_in", {{"differentiable", definition.gradient != nullptr}, {"from_data", from_data}}}};
  }

  Json op_json(int32_t node, RecordingFile& file) const {
    const DynamicDetectNodeInfo info = tape_.info(node);
    const Journal::Entry& entry = tape_.entries()[node];
    Json inputs = Json::array(), results = Json::object();
    for (int i = 0; i < info.input_count(); ++i) inputs.push_back(value_name(info.input(i).slot));
    for (int32_t slot = entry.first_result; slot < entry.first_result + info.result_count(); ++slot) {
      append_member(results, value_name(slot), value_json(slot));
    }
    Json op = identity_json(node, file);
    op["in"] = std::move(inputs);
    op["out"] = std::move(results);
    if (const std::string_view path = entry.at.file; !path.empty()) {
      op["file"] = path.substr(path.rfind('/') + 1);
      op["line"] = entry.at.line;
    }
    return op;
  }

  /// One made-up parameter stands for all those of `wrt` that the step has not used.
  static void add_request(Json& line, const Request& request) {
    Json outputs = Json::array(), seeded = Json::array(), wrt = Json::array();
    for (const auto [slot, has_seed] : request.outputs) {
      outputs.push_back(value_name(slot));
      seeded.push_back(has_seed != 0);
    }
    for (const int32_t slot : request.wrt) wrt.push_back(slot == IdMap::absent ? "unused" : value_name(slot));
    if (std::ranges::count(request.wrt, IdMap::absent) != 0) {
      line["parameters"]["unused"] = {{"dtype", "float32"}, {"shape", Json::array()}};
    }
    line["outputs"] = std::move(outputs);
    line["seeded"] = std::move(seeded);
    line["wrt"] = std::move(wrt);
  }

  const detail::TapeState& tape_;
  std::map<int32_t, Json> data_;            // by slot: sizes, bounds and the host's numbers
  std::map<int32_t, Json> dims_from_data_;  // by the slot of a node's first result
  int64_t number_ = 0;                      // of a tape that may give several gradients
};

}  // namespace

std::unique_ptr<StepObserver> step_recorder_for(const detail::TapeState& tape) {
  return std::make_unique<StepRecorder>(tape);
}

}  // namespace topcell::recording

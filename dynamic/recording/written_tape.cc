// A cell's decisions depend on a step's path, sizes, declarations and request, so those are what a line holds.

#include "dynamic/recording/written_tape.h"

#include <fmt/format.h>

#include <cmath>

#include "dynamic/recording/trace_file.h"
#include "runtime/attributes.h"
#include "runtime/json_string.h"
#include "runtime/op_table.h"
#include "runtime/operation_builder.h"

namespace topcell::detail {
namespace {

using Items = std::vector<std::string>;

constinit std::atomic<int64_t> written_tapes{0};

/// Whether a replay cannot run the op: it is the user's, or it acts on a closure, a jitted function or a generator.
bool needs_stand_in(const detail::Definition& definition) {
  return definition.has_effect || find_primitive(definition.name) != &definition;
}

std::string number_json(Scalar number) {
  const double real = number.as<double>();
  return std::isfinite(real) ? op::to_text(number) : std::isnan(real) ? R"("nan")" : fmt::format(R"("{}")", real);
}

Scalar number_in(const Tensor& tensor) {
  if (tensor.dtype() == boolean) return tensor.item<bool>();
  return is_floating(tensor.dtype()) ? Scalar(tensor.item<double>()) : Scalar(tensor.item<int64_t>());
}

std::string attribute_json(const Attribute::Value& value) {
  if (const auto* dtype = std::get_if<DType>(&value)) return fmt::format(R"("{}")", name_of(*dtype));
  if (const auto* list = std::get_if<Ints>(&value)) return op::to_text(*list);
  return number_json(std::get<Scalar>(value));
}

/// For each result, the dims whose sizes the op's rule does not derive from its inputs' sizes.
std::string dims_from_data_json(detail::Primitive op, op::Inputs inputs, size_t result_count) {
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
  Items all;
  for (const Inferred& result : results) {
    Ints dims;
    for (int dim = 0; dim < result.type.shape.rank(); ++dim) {
      if (emitter.is_opaque(emitter.find(result.type.shape[dim]))) dims.push_back(dim);
    }
    all.push_back(op::to_text(dims));
  }
  return fmt::format("[{}]", fmt::join(all, ","));
}

class WrittenTape final : public TapeState {
 public:
  using TapeState::TapeState;

  void record(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results) override {
    const auto node = static_cast<int32_t>(nodes().size());
    TapeState::record(op, inputs, results);
    require_whole();
    if (results.empty()) return;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const NodeInfo input = info(node).input(static_cast<int>(i));
      if (op.definition->signature.of(i) == op::Dependence::value && input.dtype == int64) {
        data_[input.slot] = fmt::to_string(fmt::join(inputs[i].to_vector<int64_t>(), ","));
      } else if (input.kind == NodeInfo::Kind::constant && input.rank == 0) {
        data_[input.slot] = number_json(number_in(inputs[i]));
      }
    }
    // What a rule reads, such as a jitted function, may be gone by the time of the gradient.
    if (needs_stand_in(*op.definition)) dims_from_data_[node] = dims_from_data_json(op, inputs, results.size());
  }

 private:
  CellState::Selection select(const Request& request, bool keep) override {
    const std::lock_guard lock(TraceFile::mutex());
    if (!TraceFile::current()) return TapeState::select(request, keep);
    if (keep && number_ == 0) number_ = ++written_tapes;
    // A miss's callback may call the cell, or end the recording.
    const size_t earlier_calls = TraceFile::current()->waiting_calls(cell_);
    const int64_t earlier_misses = miss_count();
    CellState::Selection selection{};
    try {
      selection = TapeState::select(request, keep);
    } catch (...) {
      // A build that fails leaves the cell as it was, and would not fail in a replay.
      if (miss_count() != earlier_misses) write(request, earlier_calls);
      throw;
    }
    write(request, earlier_calls);
    return selection;
  }

  int64_t miss_count() const {
    const Explanation explanation = cell_->explain();
    return std::ssize(explanation.misses) + explanation.omitted;
  }

  void write(const Request& request, size_t earlier_calls) const {
    TraceFile* file = TraceFile::current();
    if (!file) return;
    const std::string tape = number_ ? fmt::format(R"("tape":{},)", number_) : "";
    file->write_step(cell_, earlier_calls, tape + leaves_json(request) + ops_json(*file) + request_json(request));
  }

  std::string type_json(int32_t slot) const {
    return fmt::format(R"("dtype":"{}","shape":[{}])", name_of(slots()[slot].info.dtype), fmt::join(sizes(slot), ","));
  }

  std::string value_json(int32_t slot, bool frozen = false) const {
    const auto data = data_.find(slot);
    return fmt::format("{{{}{}{}}}", type_json(slot), data == data_.end() ? "" : R"(,"data":[)" + data->second + "]",
                       frozen ? R"(,"frozen":true)" : "");
  }

  std::string leaves_json(const Request& request) const {
    using enum NodeInfo::Kind;
    Items inputs, parameters, constants;
    int32_t unseen = 0;
    for (int32_t node = 0; node < std::ssize(nodes()); ++node) {
      for (int i = 0; i < info(node).input_count(); ++i) {
        const NodeInfo input = info(node).input(i);
        const bool is_new = input.slot == unseen;
        if (node == 0 && (!is_new || input.kind == parameter)) {
          inputs.push_back(fmt::format(R"("input{}":"%v{}")", i, input.slot));
        }
        if (!is_new) continue;
        const bool frozen = input.kind == parameter && !input.needs_gradient;
        Items& group = input.kind == argument ? inputs : input.kind == parameter ? parameters : constants;
        group.push_back(fmt::format(R"("v{}":{})", input.slot, value_json(unseen++, frozen)));
      }
      unseen += info(node).result_count();
    }
    if (std::ranges::count(request.wrt, IdMap::absent) != 0) {
      parameters.emplace_back(R"("unused":{"dtype":"float32","shape":[]})");
    }
    return fmt::format(R"("inputs":{{{}}},"parameters":{{{}}},"constants":{{{}}},)", fmt::join(inputs, ","),
                       fmt::join(parameters, ","), fmt::join(constants, ","));
  }

  /// The members that say which op it is.
  std::string identity_json(int32_t node, TraceFile& file) const {
    const detail::Definition& definition = info(node).definition();
    if (&definition == &watch_marker) return R"("op":"watch")";
    if (&definition == &declaration_marker) {
      const Specs& specs = std::ranges::lower_bound(declarations_, node, {}, &Declaration::node)->specs;
      return R"("op":"declare","specs":)" + specs_json(*specs);
    }
    if (needs_stand_in(definition)) {
      const auto dims = dims_from_data_.find(node);
      return fmt::format(R"("op":{},"stand_in":{{"differentiable":{},"from_data":{}}})", file.stand_in_name(info(node)),
                         definition.gradient != nullptr, dims == dims_from_data_.end() ? "[]" : dims->second);
    }
    Items attributes;
    for (const auto& [name, value] : attributes_of(info(node).primitive())) {
      attributes.push_back(fmt::format(R"("{}":{})", name, attribute_json(value)));
    }
    return fmt::format(R"("op":"prim.{}","args":{{{}}})", definition.name, fmt::join(attributes, ","));
  }

  std::string ops_json(TraceFile& file) const {
    Items ops;
    for (int32_t node = 1; node < std::ssize(nodes()); ++node) {
      Items inputs, results;
      for (int i = 0; i < info(node).input_count(); ++i) {
        inputs.push_back(fmt::format(R"("v{}")", info(node).input(i).slot));
      }
      for (int32_t slot = nodes()[node].first_result; std::ssize(results) < info(node).result_count(); ++slot) {
        results.push_back(fmt::format(R"("v{}":{})", slot, value_json(slot)));
      }
      const std::string_view path = nodes()[node].at.file;
      const std::string at = path.empty()
                                 ? ""
                                 : fmt::format(R"(,"file":{},"line":{})", json_string(path.substr(path.rfind('/') + 1)),
                                               nodes()[node].at.line);
      ops.push_back(fmt::format(R"({{{},"in":[{}],"out":{{{}}}{}}})", identity_json(node, file), fmt::join(inputs, ","),
                                fmt::join(results, ","), at));
    }
    return fmt::format(R"("ops":[{}],)", fmt::join(ops, ","));
  }

  std::string request_json(const Request& request) const {
    Items outputs, seeds, wrt;
    for (const auto [slot, has_seed] : request.outputs) {
      outputs.push_back(fmt::format(R"("v{}")", slot));
      seeds.emplace_back(has_seed ? "true" : "false");
    }
    for (const int32_t slot : request.wrt) {
      wrt.push_back(slot == IdMap::absent ? R"("unused")" : fmt::format(R"("v{}")", slot));
    }
    return fmt::format(R"("outputs":[{}],"seeded":[{}],"wrt":[{}])", fmt::join(outputs, ","), fmt::join(seeds, ","),
                       fmt::join(wrt, ","));
  }

  std::map<int32_t, std::string> data_;            // by slot: sizes, bounds and the host's numbers
  std::map<int32_t, std::string> dims_from_data_;  // by node
  int64_t number_ = 0;                             // of a tape that may give several gradients
};

bool is_written() {
  if (!may_write_trace.load(std::memory_order_relaxed) || thread_state.tracer) return false;
  const std::lock_guard lock(TraceFile::mutex());
  return TraceFile::current() != nullptr;
}

}  // namespace

std::unique_ptr<TapeState> open_tape(std::shared_ptr<CellState> cell, const Tensors& arguments) {
  if (is_written()) return std::make_unique<WrittenTape>(std::move(cell), arguments);
  return std::make_unique<TapeState>(std::move(cell), arguments);
}

}  // namespace topcell::detail

#include "command/trace_line.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <topcell/creation.h>

#include <limits>
#include <map>
#include "command/json.h"

namespace topcell::command {
namespace {

template <class... Values>
[[noreturn]] void fail(fmt::format_string<Values...> cause, Values&&... values) {
  throw Error(fmt::format(cause, std::forward<Values>(values)...));
}

/// Puts `context` before the cause of whatever `read` throws.
template <class Read>
auto within(std::string_view context, const Read& read) try {
  return read();
} catch (const Error& error) {
  detail::rethrow_at(context, error);
}

[[noreturn]] void expected(std::string_view kind, const Json& json) {
  fail("expected {}, but found {}", kind,
       json.is_array()    ? "a list"
       : json.is_object() ? "an object"
                          : detail::excerpt(json.dump()));
}

const Json::object_t& object(const Json& json) {
  if (!json.is_object()) expected("an object", json);
  return json.get_ref<const Json::object_t&>();
}

void allow_keys(const Json& json, std::initializer_list<std::string_view> keys) {
  for (const auto& [key, value] : object(json)) {
    if (std::ranges::count(keys, key) == 0)
      fail("unknown key '{}'; the keys are {}", detail::excerpt(key), fmt::join(keys, ", "));
    if (&object(json).find(key)->second != &value) fail("the key '{}' is given twice", key);
  }
}

template <class Read>
auto member(const Json& json, const char* key, const Read& read) {
  if (!json.contains(key)) fail("the key '{}' is missing", key);
  return within(key, [&] { return read(json[key]); });
}

template <class Read>
auto list_of(Read read) {
  return [read](const Json& json) {
    if (!json.is_array()) expected("a list", json);
    std::vector<decltype(read(json))> items;
    items.reserve(json.size());
    for (const Json& item : json) items.push_back(read(item));
    return items;
  };
}

std::string text(const Json& json) {
  if (!json.is_string()) expected("a text", json);
  return json;
}

template <class T>
int64_t integer(const Json& json) {
  const bool fits = json.is_number_unsigned() ? std::in_range<T>(json.get<uint64_t>())
                                              : json.is_number_integer() && std::in_range<T>(json.get<int64_t>());
  if (!fits) expected(fmt::format("an integer that fits {}", name_of(dtype_of<T>)), json);
  return json;
}

bool flag(const Json& json) {
  if (!json.is_boolean()) expected("true or false", json);
  return json;
}

int64_t truth(const Json& json) { return flag(json); }

double real(const Json& json) {
  if (json.is_number()) return json;
  if (json == "inf") return std::numeric_limits<double>::infinity();
  if (json == "-inf") return -std::numeric_limits<double>::infinity();
  if (json == "nan") return std::numeric_limits<double>::quiet_NaN();
  expected("a number, 'inf', '-inf' or 'nan'", json);
}

int64_t dimension(const Json& json) {
  if (!json.is_number_unsigned()) expected("a size", json);
  return integer<int64_t>(json);
}

auto* integer_reader(DType dtype) {
  switch (dtype) {
    case boolean: return truth;
    case uint8: return integer<uint8_t>;
    case int8: return integer<int8_t>;
    case int16: return integer<int16_t>;
    case int32: return integer<int32_t>;
    default: return integer<int64_t>;
  }
}

Array read_array(const Json& json, bool needs_data) {
  Array array{dtype_named(member(json, "dtype", text)), member(json, "shape", list_of(dimension)), {}};
  if (!needs_data && !json.contains("data")) return array;
  if (is_differentiable(array.dtype)) {
    array.data = member(json, "data", list_of(real));
  } else {
    array.data = member(json, "data", list_of(integer_reader(array.dtype)));
  }
  // A complex element is two numbers. An integer could overflow.
  double count = is_complex(array.dtype) ? 2 : 1;
  for (const int64_t size : array.shape) count *= static_cast<double>(size);
  if (count != static_cast<double>(json["data"].size())) {
    fail("shape [{}] holds {} elements, but the data has {}", fmt::join(array.shape, ", "), count, json["data"].size());
  }
  return array;
}

Array array(const Json& json) {
  allow_keys(json, {"dtype", "shape", "data"});
  return read_array(json, true);
}

Array recorded_array(const Json& json) {
  allow_keys(json, {"dtype", "shape", "data", "frozen"});
  return read_array(json, false);
}

Spec::Dim declared_dim(const Json& json) {
  if (!json.is_object()) return integer<int64_t>(json);
  allow_keys(json, {"symbol", "min", "max", "divisor", "remainder"});
  const auto rule = [&](const char* key) { return member(json, key, integer<int64_t>); };
  return Symbol(member(json, "symbol", text), {rule("min"), rule("max"), rule("divisor"), rule("remainder")});
}

Spec spec(const Json& json) {
  allow_keys(json, {"dtype", "shape"});
  return {dtype_named(member(json, "dtype", text)), member(json, "shape", list_of(declared_dim))};
}

Recording::CellCall cell_call(const Json& json) {
  allow_keys(json, {"call", "specs", "throw_on_miss"});
  const std::string call = member(json, "call", text);
  if (call == "set_inputs") return member(json, "specs", list_of(spec));
  if (call == "seal") return SealOptions{member(json, "throw_on_miss", flag)};
  if (call != "clear") expected("set_inputs, seal or clear", json["call"]);
  return Recording::Clear();
}

CellOptions cell_options(const Json& json) {
  allow_keys(json, {"cache", "unknown_shapes", "budget"});
  return {member(json, "cache", flag), member(json, "unknown_shapes", flag), member(json, "budget", dimension)};
}

Recording::Switches switches(const Json& json) {
  using enum AutoDynamic;
  allow_keys(json, {"cache", "auto_dynamic"});
  const std::string mode = member(json, "auto_dynamic", text);
  if (mode != "off" && mode != "shape" && mode != "rank") expected("off, shape or rank", json["auto_dynamic"]);
  return {member(json, "cache", flag), mode == "off" ? off : mode == "shape" ? shape : rank};
}

TraceOp::StandIn stand_in(const Json& json) {
  allow_keys(json, {"differentiable", "from_data"});
  return {member(json, "differentiable", flag), member(json, "from_data", list_of(list_of(dimension)))};
}

bool is_reference(const Json& json) { return json.is_string() && text(json).starts_with('%'); }

class LineParser {
 public:
  TraceLine parse(const Json& json) && {
    const int64_t version = json.contains("version") ? member(json, "version", integer<int64_t>) : 1;
    if (version == 1) {
      allow_keys(json, {"version", "cell", "inputs", "parameters", "constants", "ops", "outputs", "wrt", "seeds"});
    } else if (version == 2) {
      allow_keys(json, {"version", "cell", "options", "switches", "before", "tape", "inputs", "parameters", "constants",
                        "ops", "outputs", "seeded", "wrt"});
      line_.recording.emplace();
    } else {
      fail("the step is of version {}, but this topcell reads versions 1 and 2", version);
    }
    line_.cell = member(json, "cell", text);
    for (const char* group : {"parameters", "constants", "inputs"}) {
      if (json.contains(group)) member(json, group, [&](const Json& leaves) { add_leaves(group, leaves); });
    }
    line_.ops = ops(json);
    if (line_.recording) read_recording(json, *line_.recording);
    line_.outputs = values(json, "outputs");
    if (json.contains("wrt")) line_.wrt = values(json, "wrt");
    if (json.contains("seeds")) line_.seeds = member(json, "seeds", list_of(array));
    if (line_.recording && line_.recording->seeded.size() != line_.outputs.size()) {
      fail("'seeded' must have an entry for each output");
    }
    return std::move(line_);
  }

 private:
  std::vector<TraceOp> ops(const Json& json) {
    size_t position = 0;
    return member(json, "ops", list_of([&](const Json& op) {
                    return within(fmt::format("op {}", position++),
                                  [&] { return line_.recording ? recorded_op(op) : call(op); });
                  }));
  }

  ValueIds values(const Json& json, const char* key) const {
    return member(json, key, list_of([&](const Json& name) { return find(text(name)); }));
  }

  ValueId find(const std::string& name) const {
    const auto found = ids_.find(name);
    if (found == ids_.end()) fail("the name '{}' is not defined", name);
    return found->second;
  }

  ValueId reference(const Json& json) const {
    if (!is_reference(json)) expected("a value such as '%x'", json);
    return find(text(json).substr(1));
  }

  void add_leaves(std::string_view group, const Json& leaves) {
    for (const auto& [name, value] : object(leaves)) {
      if (ids_.contains(name)) fail("the name '{}' is defined twice", name);
      if (group == "inputs" && is_reference(value)) {
        ids_[name] = reference(value);
      } else {
        line_.leaves.push_back(within(name, [&] {
          return Leaf{name, group == "parameters", line_.recording ? recorded_array(value) : array(value),
                      value.contains("frozen") && member(value, "frozen", flag)};
        }));
        ids_[name] = ValueId{value_count_++};
      }
      if (group == "inputs") line_.inputs.push_back(ids_[name]);
    }
  }

  TraceOp::Argument argument(const Json& json) const {
    if (json.is_null()) return {};
    if (is_reference(json)) return reference(json);
    if (json.is_string()) return text(json);
    if (json.is_boolean()) return Scalar(json.get<bool>());
    if (json.is_number()) return json.is_number_float() ? Scalar(real(json)) : Scalar(integer<int64_t>(json));
    if (json.is_object()) expected("a value such as '%x', a number, a text or a list", json);
    // Two lists of one length, as `tensordot` takes them, become one.
    if (json.size() == 2 && json[0].is_array() && json[1].is_array() && json[0].size() == json[1].size()) {
      std::vector<int64_t> both = list_of(integer<int64_t>)(json[0]);
      for (const Json& item : json[1]) both.push_back(integer<int64_t>(item));
      return both;
    }
    if (json.empty() || !is_reference(json.front())) return list_of(integer<int64_t>)(json);
    return list_of([&](const Json& item) { return reference(item); })(json);
  }

  decltype(TraceOp::arguments) arguments(const Json& json) const {
    return member(json, "args", [&](const Json& written) {
      decltype(TraceOp::arguments) all;
      for (const auto& [name, value] : object(written)) {
        all.emplace_back(name, within(name, [&] { return argument(value); }));
      }
      return all;
    });
  }

  TraceOp call(const Json& json) {
    allow_keys(json, {"out", "op", "args"});
    TraceOp call;
    call.name = member(json, "op", text);
    call.arguments = arguments(json);
    for (const std::string& name : member(json, "out", list_of(text))) {
      ids_[name] = ValueId{value_count_++};
      ++call.result_count;
    }
    return call;
  }

  TraceOp recorded_op(const Json& json) {
    allow_keys(json, {"op", "args", "stand_in", "specs", "in", "out", "file", "line"});
    TraceOp op;
    op.name = member(json, "op", text);
    op.inputs = values(json, "in");
    member(json, "out", [&](const Json& results) {
      for (const auto& [name, value] : object(results)) {
        op.results.push_back(within(name, [&] { return recorded_array(value); }));
        ids_[name] = ValueId{value_count_++};
      }
    });
    op.result_count = op.results.size();
    if (json.contains("args")) op.arguments = arguments(json);
    if (json.contains("specs")) op.specs = member(json, "specs", list_of(spec));
    if (json.contains("file")) op.file = member(json, "file", text);
    if (json.contains("line")) op.line = static_cast<int>(member(json, "line", integer<int32_t>));
    if (json.contains("stand_in")) op.stand_in = member(json, "stand_in", stand_in);
    if (op.stand_in && op.stand_in->from_data.size() != op.results.size()) {
      fail("'from_data' must have an entry for each result");
    }
    return op;
  }

  void read_recording(const Json& json, Recording& recording) {
    if (json.contains("options")) recording.options = member(json, "options", cell_options);
    if (json.contains("switches")) recording.switches = member(json, "switches", switches);
    if (json.contains("before")) recording.before = member(json, "before", list_of(cell_call));
    if (json.contains("tape")) recording.tape = member(json, "tape", integer<int64_t>);
    recording.seeded = member(json, "seeded", list_of(flag));
  }

  TraceLine line_;
  std::map<std::string, ValueId> ids_;
  size_t value_count_ = 0;
};

}  // namespace

TraceLine parse_line(std::string_view line) { return LineParser().parse(parse_json(line)); }

Tensor tensor_of(const Array& array) {
  const auto& [dtype, shape, data] = array;
  if (const auto* reals = std::get_if<std::vector<double>>(&data)) {
    if (is_complex(dtype)) return from_memory(reals->data(), std::ssize(*reals) / 2, complex128, shape, {dtype});
    return tensor(*reals, shape, {dtype});
  }
  if (const auto* integers = std::get_if<std::vector<int64_t>>(&data)) return tensor(*integers, shape, {dtype});
  return full(Ints(shape), is_differentiable(dtype) ? Scalar(0.5) : Scalar(0), {dtype});
}

Tensors select(const Tensors& values, const ValueIds& ids) {
  Tensors selected;
  for (const ValueId id : ids) selected.push_back(values[static_cast<size_t>(id)]);
  return selected;
}

}  // namespace topcell::command

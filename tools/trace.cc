#include "tools/trace.h"

#include <fmt/format.h>
#include <topcell/error.h>

#include <limits>
#include <map>
#include <nlohmann/json.hpp>

namespace topcell::tools {
namespace {

using Json = nlohmann::ordered_json;

template <class... Values>
[[noreturn]] void fail(fmt::format_string<Values...> cause, Values&&... values) {
  throw Error(fmt::format(cause, std::forward<Values>(values)...));
}

/// Puts `place` before the cause of whatever `read` throws.
template <class Read>
auto within(std::string_view place, const Read& read) try {
  return read();
} catch (const Error& error) {
  fail("{}: {}", place, error.what());
}

[[noreturn]] void expected(std::string_view kind, const Json& json) {
  fail("expected {}, but found {}", kind, json.is_array() ? "a list" : json.is_object() ? "an object" : json.dump());
}

Json parse_json(std::string_view line) try {
  // Copying a JSON value recurses, so its depth must be bounded.
  return Json::parse(line, [](int depth, Json::parse_event_t, Json&) {
    if (depth > 32) fail("the JSON is nested too deeply");
    return true;
  });
} catch (const Json::exception& error) {
  const std::string_view message = error.what();
  const size_t column = message.find("column");
  fail("bad JSON: {}", message.substr(column != message.npos ? column : message.find(' ') + 1));
}

const Json::object_t& object(const Json& json) {
  if (!json.is_object()) expected("an object", json);
  return json.get_ref<const Json::object_t&>();
}

void allow_keys(const Json& json, std::initializer_list<std::string_view> keys) {
  for (const auto& [key, value] : object(json)) {
    if (std::ranges::count(keys, key) == 0) fail("unknown key '{}'; the keys are {}", key, fmt::join(keys, ", "));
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

int64_t truth(const Json& json) {
  if (!json.is_boolean()) expected("true or false", json);
  return json.get<bool>();
}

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
  if (dtype == boolean) return truth;
  return dtype == uint8 ? integer<uint8_t> : dtype == int32 ? integer<int32_t> : integer<int64_t>;
}

Array array(const Json& json) {
  allow_keys(json, {"dtype", "shape", "data"});
  Array array{dtype_named(member(json, "dtype", text)), member(json, "shape", list_of(dimension)), {}};
  if (is_floating(array.dtype)) {
    array.data = member(json, "data", list_of(real));
  } else {
    array.data = member(json, "data", list_of(integer_reader(array.dtype)));
  }
  double count = 1;  // an integer could overflow
  for (const int64_t size : array.shape) count *= static_cast<double>(size);
  if (count != static_cast<double>(json["data"].size())) {
    fail("shape [{}] holds {} elements, but the data has {}", fmt::join(array.shape, ", "), count, json["data"].size());
  }
  return array;
}

bool is_reference(const Json& json) { return json.is_string() && text(json).starts_with('%'); }

class StepParser {
 public:
  Step parse(const Json& json) && {
    allow_keys(json, {"cell", "inputs", "parameters", "constants", "ops", "outputs", "wrt", "seeds"});
    step_.cell = member(json, "cell", text);
    for (const char* group : {"parameters", "constants", "inputs"}) {
      if (json.contains(group)) member(json, group, [&](const Json& leaves) { add_leaves(group, leaves); });
    }
    size_t position = 0;
    step_.calls = member(json, "ops", list_of([&](const Json& op) {
                           return within(fmt::format("op {}", position++), [&] { return call(op); });
                         }));
    const auto names = list_of([&](const Json& name) { return find(text(name)); });
    step_.outputs = member(json, "outputs", names);
    if (json.contains("wrt")) step_.wrt = member(json, "wrt", names);
    if (json.contains("seeds")) step_.seeds = member(json, "seeds", list_of(array));
    return std::move(step_);
  }

 private:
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
        step_.leaves.push_back({name, group == "parameters", within(name, [&] { return array(value); })});
        ids_[name] = ValueId{value_count_++};
      }
      if (group == "inputs") step_.inputs.push_back(ids_[name]);
    }
  }

  TraceCall::Argument argument(const Json& json) const {
    if (json.is_null()) return {};
    if (is_reference(json)) return reference(json);
    if (json.is_string()) return text(json);
    if (json.is_boolean()) return Scalar(json.get<bool>());
    if (json.is_number()) return json.is_number_float() ? Scalar(real(json)) : Scalar(integer<int64_t>(json));
    if (json.is_object()) expected("a value such as '%x', a number, a text or a list", json);
    if (json.empty() || !is_reference(json.front())) return list_of(integer<int64_t>)(json);
    return list_of([&](const Json& item) { return reference(item); })(json);
  }

  TraceCall call(const Json& json) {
    allow_keys(json, {"out", "op", "args"});
    TraceCall call{member(json, "op", text), {}};
    member(json, "args", [&](const Json& arguments) {
      for (const auto& [name, value] : object(arguments)) {
        call.arguments.emplace_back(name, within(name, [&] { return argument(value); }));
      }
    });
    for (const std::string& name : member(json, "out", list_of(text))) {
      ids_[name] = ValueId{value_count_++};
      ++call.result_count;
    }
    return call;
  }

  Step step_;
  std::map<std::string, ValueId> ids_;
  size_t value_count_ = 0;
};

}  // namespace

Step parse_step(std::string_view line) { return StepParser().parse(parse_json(line)); }

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace topcell::tools

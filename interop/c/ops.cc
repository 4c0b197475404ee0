#include <topcell/ops/indexing.h>

#include <algorithm>

#include <deque>

#include "interop/c/arguments.h"

using namespace topcell;
using namespace topcell::c;

struct topcell_op {
  OpEntry entry;
  std::vector<std::string_view> names;
  std::vector<const char*> c_names;
  std::string joined_names;  // each ends in a null
};

namespace {

/// A call's arguments, for messages.
struct GivenArguments {
  std::span<const std::string_view> names;
  std::span<const Argument> values;
};

std::string to_text(const GivenArguments& given) {
  std::string text;
  bool skipped = false;
  for (size_t i = 0; i < given.values.size(); ++i) {
    const auto add = [&]<class T>(const T& value) {
      if constexpr (std::same_as<T, std::monostate>) {
        skipped = true;
      } else {
        text += (text.empty() ? "" : ", ") + (skipped ? std::string(given.names[i]) + "=" : "") + op::to_text(value);
      }
    };
    std::visit(add, given.values[i]);
  }
  return text;
}

Tensors run_op(const topcell_op& op, std::span<const Argument> values) {
  // As the outermost call, it keeps the table's own source lines out of the reasons for misses.
  const GivenArguments given{op.names, values};
  const op::TransparentCall call(op.entry.name, Location{}, given);
  const Unlisted as_in_pytorch{.writes_statistics = true};
  return op.entry.function(Arguments(op.entry, values, &as_in_pytorch));
}

struct OpList {
  OpList() {
    for (const OpEntry& entry : op_table().ops) {
      topcell_op& op = ops.emplace_back(topcell_op{entry, entry.parameter_names(), {}, std::string(entry.parameters)});
      std::ranges::replace(op.joined_names, ',', '\0');
      for (const std::string_view name : op.names) {
        op.c_names.push_back(&op.joined_names[name.data() - entry.parameters.data()]);
      }
      handles.push_back(&op);
    }
  }

  std::deque<topcell_op> ops;
  std::vector<const topcell_op*> handles;
};

/// Never destroyed, since a host may call ops while it exits.
const std::vector<const topcell_op*>& all_ops() {
  static const auto* const list = new OpList;
  return list->handles;
}

const topcell_op* op_called(const char* name) {
  const std::string_view wanted = checked(name, "name");
  const auto name_of = [](const topcell_op* op) { return std::string_view(op->entry.name); };
  const auto found = std::ranges::lower_bound(all_ops(), wanted, {}, name_of);
  if (found == all_ops().end() || name_of(*found) != wanted) reject("no op is named '" + std::string(name) + "'");
  return *found;
}

void call_op(const topcell_op& op, const topcell_argument* arguments, size_t argument_count, topcell_tensor** results,
             size_t room, size_t* result_count) {
  const std::span destinations = array(results, room, "results");
  const Tensors made = run_op(op, bind_arguments(op.entry, op.names, arguments, argument_count));
  if (result_count) *result_count = made.size();
  if (result_count ? made.size() > room : made.size() != room) {
    reject(
        op.entry.name + (" gives " + op::to_text(made.size())) + " results, but there is room for " + op::to_text(room),
        TOPCELL_WRONG_COUNT);
  }
  std::ranges::transform(made, destinations.begin(), give);
}

Index index_from(const topcell_index_entry& entry) {
  const auto bound = [](int64_t number) { return number == TOPCELL_OPEN ? Bound() : Bound(number); };
  switch (entry.kind) {
    case TOPCELL_INDEX_INTEGER: return {entry.start, Location{}};
    case TOPCELL_INDEX_SLICE:
      return {Slice(bound(entry.start), bound(entry.end), entry.step == TOPCELL_OPEN ? 1 : entry.step), Location{}};
    case TOPCELL_INDEX_NEW_AXIS: return {new_axis, Location{}};
    case TOPCELL_INDEX_ELLIPSIS: return {ellipsis, Location{}};
    case TOPCELL_INDEX_TENSOR: return {tensor_from(entry.tensor, "an entry's tensor"), Location{}};
    default: reject(op::to_text(entry.kind) + " is no kind of index");
  }
}

std::vector<Index> subscript_from(const topcell_index_entry* entries, size_t count) {
  std::vector<Index> subscript;
  for (const topcell_index_entry& entry : array(entries, count, "entries")) subscript.push_back(index_from(entry));
  return subscript;
}

}  // namespace

topcell_status topcell_op_find(const char* name, const topcell_op** result) {
  return guarded([&] { *checked(result, "result") = op_called(name); });
}

topcell_status topcell_op_list(const topcell_op* const** ops, size_t* count) {
  return guarded([&] {
    checked(count, "count");
    *checked(ops, "ops") = all_ops().data();
    *count = all_ops().size();
  });
}

topcell_status topcell_op_signature(const topcell_op* op, const char** name, const char* const** parameters,
                                    size_t* parameter_count) {
  return guarded([&] {
    checked(parameters, "parameters");
    checked(parameter_count, "parameter_count");
    *checked(name, "name") = checked(op, "op")->entry.name;
    *parameters = op->c_names.data();
    *parameter_count = op->c_names.size();
  });
}

topcell_status topcell_op_call(const topcell_op* op, const topcell_argument* arguments, size_t argument_count,
                               topcell_tensor** results, size_t room, size_t* result_count) {
  return guarded([&] { call_op(*checked(op, "op"), arguments, argument_count, results, room, result_count); });
}

topcell_status topcell_call(const char* name, const topcell_argument* arguments, size_t argument_count,
                            topcell_tensor** results, size_t room, size_t* result_count) {
  return guarded([&] { call_op(*op_called(name), arguments, argument_count, results, room, result_count); });
}

topcell_status topcell_index(topcell_tensor* input, const topcell_index_entry* entries, size_t count,
                             topcell_tensor** result) {
  return giving(result, [&] {
    return topcell::index({tensor_from(input, "input"), Location{}}, subscript_from(entries, count));
  });
}

topcell_status topcell_index_put(topcell_tensor* target, const topcell_index_entry* entries, size_t count,
                                 topcell_tensor* values, bool accumulate) {
  return guarded([&] {
    index_put(tensor_from(target, "target"), subscript_from(entries, count), tensor_from(values, "values"),
              {accumulate});
  });
}

topcell_status topcell_index_update(topcell_tensor* input, const topcell_index_entry* entries, size_t count,
                                    topcell_tensor* values, bool accumulate, topcell_tensor** result) {
  return giving(result, [&] {
    return index_update({tensor_from(input, "input"), Location{}}, subscript_from(entries, count),
                        tensor_from(values, "values"), {accumulate});
  });
}

#include <topcell/ops/indexing.h>

#include <algorithm>
#include <deque>

#include "interop/c/arguments.h"
#include "interop/c/signatures.h"

using namespace topcell;
using namespace topcell::detail::c;

struct topcell_op {
  explicit topcell_op(const OpEntry& of) : entry(of), names(of.parameter_names()), joined_names(of.parameters) {
    std::ranges::replace(joined_names, ',', '\0');
    for (const std::string_view name : names) c_names.push_back(&joined_names[name.data() - entry.parameters.data()]);
  }

  OpEntry entry;
  std::vector<std::string_view> names;
  std::string joined_names;  // each ends in a null
  std::vector<const char*> c_names;
  mutable std::atomic<bool> is_known_to_draw = false;
};

namespace topcell::detail::c {

/// A call's arguments, for messages.
static std::string to_text(const BoundArguments& given) {
  std::string text;
  bool skipped = false;
  for (size_t i = 0; i < given.values().size(); ++i) {
    const auto add = [&]<class T>(const T& value) {
      if constexpr (std::same_as<T, std::monostate>) {
        skipped = true;
      } else {
        text += (text.empty() ? "" : ", ") + (skipped ? std::string(given.names()[i]) + "=" : "") + op::to_text(value);
      }
    };
    std::visit(add, given.values()[i]);
  }
  return text;
}

}  // namespace topcell::detail::c

namespace {

bool is_generator(const topcell_argument& argument) {
  return argument.name && argument.name[0] == 'g' && std::string_view(argument.name) == "generator";
}

std::optional<Generator> generator_in(const topcell_argument& argument, const topcell_op& op,
                                      const BoundArguments& bound) {
  if (!op.is_known_to_draw && !op.entry.probe().draws) bound.refuse("has no parameter 'generator'");
  op.is_known_to_draw = true;
  if (argument.kind == TOPCELL_KIND_NONE) return std::nullopt;
  if (argument.kind != TOPCELL_KIND_GENERATOR) bound.refuse("is given a 'generator' that is none");
  return *checked(argument.value.generator, "the generator");
}

Tensors run_op(const topcell_op& op, const topcell_argument* arguments, size_t count) {
  BoundArguments bound(op.entry, op.names);
  Unlisted unlisted{.writes_statistics = true};  // as in PyTorch
  for (const topcell_argument& argument : array(arguments, count, "the array of arguments")) {
    if (bound.add_if_plain_tensor(argument)) continue;
    if (is_generator(argument)) {
      unlisted.generator = generator_in(argument, op, bound);
    } else {
      bound.set(bound.place(argument), argument);
    }
  }
  // As the outermost call, it keeps the table's own source lines out of the reasons for misses.
  const op::TransparentCall call(op.entry.name, host_location(), bound);
  return op.entry.function(Arguments(op.entry, bound.values(), &unlisted));
}

struct OpList {
  OpList() {
    for (const OpEntry& entry : op_table().ops) handles.push_back(&ops.emplace_back(entry));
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
  Tensors made = run_op(op, arguments, argument_count);
  if (result_count) *result_count = made.size();
  if (result_count ? made.size() > room : made.size() != room) {
    reject(
        op.entry.name + (" gives " + op::to_text(made.size())) + " results, but there is room for " + op::to_text(room),
        TOPCELL_WRONG_COUNT);
  }
  // Each reference passes to the host as it is: the list forgets it, which saves two atomic writes.
  for (size_t i = 0; const Tensor& result : made) {
    destinations[i++] = lend(result);
    std::construct_at(const_cast<Tensor*>(&result));
  }
}

Index index_from(const topcell_index_entry& entry) {
  const auto bound = [](int64_t number) { return number == TOPCELL_OPEN ? Bound() : Bound(number); };
  switch (entry.kind) {
    case TOPCELL_INDEX_INTEGER: return {entry.start, host_location()};
    case TOPCELL_INDEX_SLICE:
      return {Slice(bound(entry.start), bound(entry.end), entry.step == TOPCELL_OPEN ? 1 : entry.step),
              host_location()};
    case TOPCELL_INDEX_NEW_AXIS: return {new_axis, host_location()};
    case TOPCELL_INDEX_ELLIPSIS: return {ellipsis, host_location()};
    case TOPCELL_INDEX_TENSOR: return {tensor_from(entry.tensor, "an entry's tensor"), host_location()};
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

topcell_status topcell_op_describe(const topcell_op* op, char** result) {
  return guarded([&] { give_text(signature_json(checked(op, "op")->entry), result); });
}

topcell_status topcell_op_call(const topcell_op* op, const topcell_argument* arguments, size_t argument_count,
                               topcell_tensor** results, size_t room, size_t* result_count) {
  return guarded([&] { call_op(*checked(op, "op"), arguments, argument_count, results, room, result_count); });
}

topcell_status topcell_op_call_list(const topcell_op* op, const topcell_argument* arguments, size_t argument_count,
                                    topcell_list** results) {
  return listing(results, [&] { return list_of(run_op(*checked(op, "op"), arguments, argument_count)); });
}

topcell_status topcell_call(const char* name, const topcell_argument* arguments, size_t argument_count,
                            topcell_tensor** results, size_t room, size_t* result_count) {
  return guarded([&] { call_op(*op_called(name), arguments, argument_count, results, room, result_count); });
}

topcell_status topcell_index(topcell_tensor* input, const topcell_index_entry* entries, size_t count,
                             topcell_tensor** result) {
  return giving(result, [&] {
    return topcell::index({tensor_from(input, "input"), host_location()}, subscript_from(entries, count));
  });
}

topcell_status topcell_index_put(topcell_tensor* target, const topcell_index_entry* entries, size_t count,
                                 topcell_tensor* values, bool accumulate) {
  return guarded([&] {
    index_put({tensor_from(target, "target"), host_location()}, subscript_from(entries, count),
              tensor_from(values, "values"), {accumulate});
  });
}

topcell_status topcell_index_update(topcell_tensor* input, const topcell_index_entry* entries, size_t count,
                                    topcell_tensor* values, bool accumulate, topcell_tensor** result) {
  return giving(result, [&] {
    return index_update({tensor_from(input, "input"), host_location()}, subscript_from(entries, count),
                        tensor_from(values, "values"), {accumulate});
  });
}

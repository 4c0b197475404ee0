#pragma once

// The op table, with the public ops that it has no entry for.

#include <topcell/detail/recurrence.h>
#include <topcell/topcell.h>

#include "runtime/dispatch/op_table.h"

namespace topcell::fuzz {

/// From arguments 1 to 4. A letter is an integer, a slice, a new axis, an ellipsis, an index tensor or a mask.
inline std::vector<Index> subscript_in(const Arguments& a) {
  const Ints bounds = a.ints(2);
  size_t used = 0;
  const auto number = [&] { return bounds.empty() ? 0 : bounds[used++ % bounds.size()]; };
  const auto bound = [&] { return number() % 3 == 0 ? Bound() : Bound(number()); };
  std::vector<Index> entries;
  for (const char kind : a.text(1)) {
    if (kind == 'i') entries.emplace_back(number());
    if (kind == 's') entries.emplace_back(Slice{bound(), bound(), number()});
    if (kind == 'n') entries.emplace_back(new_axis);
    if (kind == 'e') entries.emplace_back(ellipsis);
    if (kind == 't' || kind == 'm') entries.emplace_back(a.tensor(kind == 't' ? 3 : 4));
  }
  return entries;
}

/// A copy to write to, which is strided if `x` is.
inline Tensor target_like(const Tensor& x) {
  const Pause pause;
  return x.is_contiguous() ? clone(x) : transpose(clone(transpose(x, 0, -1)), 0, -1);
}

template <class Write>
Tensors written(const Arguments& a, const Write& write) {
  const Tensor target = target_like(a.tensor(0));
  const Pause pause;
  write(target);
  return target;
}

template <detail::Recurrent kind>
Tensors recur(const Arguments& a) {
  return detail::recurrent_states(kind, a.tensor(0), a.tensor(1), a.tensor(2), a.tensor(3));
}

inline std::vector<OpEntry> all_entries() {
  using A = const Arguments&;
  using X = const Tensor&;
  constexpr std::string_view indexing = "input, subscript, bounds, index, mask, value, accumulate";
  constexpr std::string_view update = "input, gradient, state, step, lr, momentum";
  std::vector<OpEntry> entries{
      {"index", indexing, [](A a) -> Tensors { return index(a.tensor(0), subscript_in(a)); }},
      {"index_update", indexing,
       [](A a) -> Tensors { return index_update(a.tensor(0), subscript_in(a), a.operand(5), {a.flag(6)}); }},
      {"index_put", indexing,
       [](A a) { return written(a, [&](X x) { index_put(x, subscript_in(a), a.operand(5), {a.flag(6)}); }); }},
      {"copy_from", "input, other", [](A a) { return written(a, [&](X x) { x.copy_from(a.operand(1)); }); }},
      {"equal", "input, other", [](A a) -> Tensors { return scalar(equal(a.tensor(0), a.tensor(1))); }},
      {"allclose", "input, other", [](A a) -> Tensors { return scalar(allclose(a.tensor(0), a.tensor(1))); }},
      {"hook", "input", [](A a) -> Tensors { return hook(a.tensor(0), [](X dy) { return -dy; }); }},
      {"lstm", "input, gates, offsets, state", recur<detail::Recurrent::lstm>},
      {"gru", "input, gates, offsets, state", recur<detail::Recurrent::gru>},
      {"sgd_update", update,
       [](A a) {
         return written(a, [&](X x) {
           sgd_update(x, a.tensor(1), target_like(a.tensor(2)), a.integer(3, 1), {a.real(4, 1), a.real(5, 0)});
         });
       }},
      {"adam_update", update,
       [](A a) {
         return written(a, [&](X x) {
           adam_update(x, a.tensor(1), target_like(a.tensor(2)), target_like(x), a.integer(3, 1), {a.real(4, 1)});
         });
       }},
      {"adamw_update", update,
       [](A a) {
         return written(a, [&](X x) {
           adamw_update(x, a.tensor(1), target_like(a.tensor(2)), target_like(x), a.integer(3, 1), {a.real(4, 1)});
         });
       }},
      {"rmsprop_update", update, [](A a) {
         return written(a, [&](X x) {
           rmsprop_update(x, a.tensor(1), target_like(a.tensor(2)), target_like(x), {}, {.momentum = a.real(5, 0)});
         });
       }}};
  entries.insert(entries.end(), op_table().ops.begin(), op_table().ops.end());
  return entries;
}

}  // namespace topcell::fuzz

#include <topcell/cell.h>

#include "dynamic/recording/trace_file.h"

namespace topcell {

Cell::Cell(std::string_view name, CellOptions options) : state_(std::make_shared<detail::CellState>(name, options)) {
  const op::Call call("Cell", Location{}, name);
  if (options.budget < 0) op::fail("the budget must not be negative, but is {}", options.budget);
}

const std::shared_ptr<detail::CellState>& Cell::state() const {
  if (!state_) op::fail("this cell was moved from");
  return state_;
}

void Cell::set_inputs(std::vector<Spec> inputs) {
  detail::TraceFile::note_set_inputs(state(), inputs);
  state()->set_specs(share(std::move(inputs)));
}

void Cell::declare(const Tensors& arguments) const {
  const Specs specs = state()->specs();
  if (!specs) return;
  const op::Call call("Cell", Location{});
  check_arguments(*specs, arguments, name());
  declare_to_open_tapes(specs, arguments);
}

void Cell::seal(SealOptions options) {
  detail::TraceFile::note_seal(state(), options);
  state()->seal(options);
}

void Cell::clear() {
  detail::TraceFile::note_clear(state());
  state()->clear();
}

Abstract Cell::abstract(size_t argument) const { return state()->abstract(argument); }
const std::string& Cell::name() const { return state()->name(); }
CellStats Cell::stats() const { return state()->stats(); }
Explanation Cell::explain() const { return state()->explain(); }
void Cell::on_miss(std::function<void(const Miss&)> callback) { state()->on_miss(std::move(callback)); }

}  // namespace topcell

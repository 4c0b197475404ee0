#include <topcell/cell.h>

#include "dynamic/cell/cell_observer.h"
#include "dynamic/cell/tape_state.h"

namespace topcell {

Cell::Cell(std::string_view name, CellOptions options) : state_(std::make_shared<detail::CellState>(name, options)) {
  const op::Call call("Cell", Location{}, name);
  if (options.budget < 0) op::fail("the budget must not be negative, but is {}", options.budget);
}

const std::shared_ptr<detail::CellState>& Cell::body() const {
  if (!state_) op::fail("this cell was moved from");
  return state_;
}

void Cell::set_inputs(std::vector<Spec> inputs) {
  if (CellObserver* observer = cell_observer()) observer->on_set_inputs(body(), inputs);
  body()->set_specs(share(std::move(inputs)));
}

void Cell::declare(const Tensors& arguments) const {
  const Specs specs = body()->specs();
  if (!specs) return;
  const op::Call call("Cell", Location{});
  check_arguments(*specs, arguments, name());
  detail::declare_to_open_tapes(specs, arguments);
}

void Cell::seal(SealOptions options) {
  if (CellObserver* observer = cell_observer()) observer->on_seal(body(), options);
  body()->seal(options);
}

void Cell::clear() {
  if (CellObserver* observer = cell_observer()) observer->on_clear(body());
  body()->clear();
}

Abstract Cell::abstract(size_t argument) const { return body()->abstract(argument); }
const std::string& Cell::name() const { return body()->name(); }
CellStats Cell::stats() const { return body()->stats(); }
Explanation Cell::explain() const { return body()->explain(); }
void Cell::on_miss(std::function<void(const Miss&)> callback) { body()->on_miss(std::move(callback)); }

}  // namespace topcell

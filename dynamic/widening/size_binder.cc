#include "dynamic/widening/size_binder.h"

namespace topcell {

void SizeBinder::declare(const std::vector<Spec>& specs, std::span<const size_t> first_positions) {
  std::map<std::string_view, op::Size> symbols;
  for (size_t i = 0; i < specs.size(); ++i) {
    if (!specs[i].has_rank()) continue;
    for (size_t dim = 0; dim < specs[i].dims().size(); ++dim) {
      const auto& [number, name, options] = specs[i].dims()[dim];
      if (number == unknown && name.empty()) continue;
      const size_t position = first_positions[i] + dim;
      if (number == unknown && !symbols.contains(name)) symbols.emplace(name, new_symbol(position, options));
      const op::Size size = number == unknown ? symbols.at(name) : number;
      // A tensor that is declared twice meets both declarations.
      const op::Size first = given_.try_emplace(position, size).first->second;
      emitter_.assume_same(first, size);
    }
  }
}

const op::Size* SizeBinder::given(size_t position) const {
  const auto entry = given_.find(position);
  return entry == given_.end() ? nullptr : &entry->second;
}

op::Size SizeBinder::bind(size_t position) {
  if (const op::Size* size = given(position)) return *size;
  const int64_t now = sizes_[position];
  if (width_ == Width::fixed) return now;
  if (width_ == Width::general || earlier_.empty()) return new_symbol(position);

  // Sizes that have changed from one number to one other, as a batch's do, are taken to stay equal.
  const int64_t before = earlier_[position];
  if (before == now) return now;
  const auto [entry, is_new] = symbols_by_change_.try_emplace({before, now});
  if (is_new) entry->second = new_symbol(position);
  return entry->second;
}

}  // namespace topcell

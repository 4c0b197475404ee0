#include "dynamic/cell/unknown_shape_detect.h"

#include <topcell/switches.h>

#include "dynamic/cell/node_dynamic_detect.h"

namespace topcell {
namespace {

bool has_rank(const Abstract& abstract) { return abstract.shape != Ints(unknown_rank); }

}  // namespace

std::optional<int> TopCellUnknownShapeDetect::new_rank(const Journal& journal) const {
  const DynamicDetectNodeInfo marker = journal.info(0);
  for (int i = 0; i < std::min<int64_t>(marker.input_count(), std::ssize(arguments_)); ++i) {
    if (has_rank(arguments_[i]) && std::ssize(arguments_[i].shape) != marker.input(i).rank) return i;
  }
  return std::nullopt;
}

void TopCellUnknownShapeDetect::observe(const Journal& journal) {
  const DynamicDetectNodeInfo marker = journal.info(0);
  for (int i = 0; i < marker.input_count(); ++i) {
    const Extents sizes = journal.sizes(marker.input(i).slot);
    if (i == std::ssize(arguments_)) arguments_.push_back({.shape = sizes});
    Abstract& abstract = arguments_[i];
    abstract.dtype = marker.input(i).dtype;
    if (abstract.shape.size() != sizes.size()) abstract.shape = unknown_rank;
    for (size_t dim = 0; dim < sizes.size() && has_rank(abstract); ++dim) {
      if (abstract.shape[dim] != sizes[dim]) abstract.shape[dim] = unknown;
    }
  }
}

Widening TopCellUnknownShapeDetect::widen(const Journal& journal, std::span<const Declaration> declarations,
                                          const TopCell* outgrown) {
  const Width least = new_rank(journal) ? Width::general : width_;
  observe(journal);
  if (auto_dynamic() != AutoDynamic::off) apply_auto_dynamic(journal);
  if (!outgrown) return {next_width(least, {}, !declarations.empty()), {}, arguments_, declarations};

  const Width before = outgrown->shape.width();
  const Width width = next_width(least, before, !declarations.empty());
  // A path with no sizes is never outgrown, so the earlier sizes are not empty.
  if (width == Width::unknown) return {width, outgrown->shape.sizes()};
  // A general top cell is outgrown only by a step under another declaration. With none, it serves every step.
  if (before == Width::general) return {width};
  return {width, {}, {}, declarations};
}

void TopCellUnknownShapeDetect::apply_auto_dynamic(const Journal& journal) {
  const DynamicDetectNodeInfo marker = journal.info(0);
  for (int i = 0; i < marker.input_count(); ++i) {
    if (marker.input(i).kind == NodeInfo::Kind::parameter || marker.input(i).rank == 0) continue;
    if (has_rank(arguments_[i])) arguments_[i].shape = auto_dynamic_shapes({arguments_[i].shape})[0];
  }
}

void TopCellUnknownShapeDetect::adopt(const Journal& journal, const DynamicShape& shape) {
  width_ = std::max(width_, shape.width());
  const DynamicDetectNodeInfo marker = journal.info(0);
  for (int i = 0; i < marker.input_count(); ++i) {
    const op::SizeList sizes = shape.sizes(journal.slots()[marker.input(i).slot]);
    for (int dim = 0; dim < sizes.count() && has_rank(arguments_[i]); ++dim) {
      if (sizes[dim].emitter()) arguments_[i].shape[dim] = unknown;
    }
  }
}

std::string type_text(const Journal& journal, int32_t slot, const DynamicShape& shape) {
  return op::to_text(journal.slots()[slot].info.dtype) + op::to_text(shape.sizes(journal.slots()[slot]));
}

int32_t describe_breach(Miss& miss, const Journal& journal, const DynamicShape& shape) {
  const size_t position = shape.guard().first_breach(journal.sizes()).value_or(0);
  const auto after = std::ranges::upper_bound(journal.slots(), position, {}, &Journal::Slot::first_size);
  const auto slot = static_cast<int32_t>(after - journal.slots().begin() - 1);
  locate(miss, journal, node_of(journal, slot));
  miss.subject = slot_text(journal, slot);
  miss.was = type_text(journal, slot, shape);
  miss.is = op::to_text(journal.slots()[slot].info.dtype) + op::to_text(Ints(journal.sizes(slot)));
  return slot;
}

}  // namespace topcell

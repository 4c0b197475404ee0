#include "dynamic/unknown_shape_detect.h"

#include <topcell/switches.h>

#include "dynamic/node_dynamic_detect.h"

namespace topcell {
namespace {

bool has_rank(const Abstract& abstract) { return abstract.shape != Ints(unknown_rank); }

}  // namespace

std::optional<int> TopCellUnknownShapeDetect::new_rank(const Record& record) const {
  const DynamicDetectNodeInfo marker = record.info(0);
  for (int i = 0; i < std::min<int64_t>(marker.input_count(), std::ssize(arguments_)); ++i) {
    if (has_rank(arguments_[i]) && std::ssize(arguments_[i].shape) != marker.input(i).rank) return i;
  }
  return std::nullopt;
}

void TopCellUnknownShapeDetect::observe(const Record& record) {
  const DynamicDetectNodeInfo marker = record.info(0);
  for (int i = 0; i < marker.input_count(); ++i) {
    const Extents sizes = record.sizes(marker.input(i).slot);
    if (i == std::ssize(arguments_)) arguments_.push_back({.shape = sizes});
    Abstract& abstract = arguments_[i];
    abstract.dtype = marker.input(i).dtype;
    if (abstract.shape.size() != sizes.size()) abstract.shape = unknown_rank;
    for (size_t dim = 0; dim < sizes.size() && has_rank(abstract); ++dim) {
      if (abstract.shape[dim] != sizes[dim]) abstract.shape[dim] = unknown;
    }
  }
}

Widening TopCellUnknownShapeDetect::widen(const Record& record, std::span<const Declaration> declarations,
                                          const TopCell* outgrown) {
  Width width = !declarations.empty() || new_rank(record) ? Width::general : width_;
  observe(record);
  const DynamicDetectNodeInfo marker = record.info(0);
  if (auto_dynamic() != AutoDynamic::off) {
    width = std::max(width, Width::unknown);
    for (int i = 0; i < marker.input_count(); ++i) {
      if (marker.input(i).kind == NodeInfo::Kind::parameter || marker.input(i).rank == 0) continue;
      if (has_rank(arguments_[i])) arguments_[i].shape = auto_dynamic_shapes({arguments_[i].shape})[0];
    }
  }
  if (!outgrown) return {width, {}, arguments_, declarations};
  if (outgrown->shape.width() == Width::fixed && width != Width::general) {
    // A path with no sizes is never outgrown, so `earlier` is not empty.
    return {Width::unknown, outgrown->shape.sizes()};
  }
  // A general top cell is outgrown only by a step under another declaration; with none, it serves every step.
  return {Width::general, {}, {}, outgrown->shape.width() == Width::general ? declarations.first(0) : declarations};
}

void TopCellUnknownShapeDetect::adopt(const Record& record, const DynamicShape& shape) {
  width_ = std::max(width_, shape.width());
  const DynamicDetectNodeInfo marker = record.info(0);
  for (int i = 0; i < marker.input_count(); ++i) {
    const op::SizeList sizes = shape.sizes(record.slots()[marker.input(i).slot]);
    for (int dim = 0; dim < sizes.count() && has_rank(arguments_[i]); ++dim) {
      if (sizes[dim].emitter()) arguments_[i].shape[dim] = unknown;
    }
  }
}

std::string type_text(const Record& record, int32_t slot, const DynamicShape& shape) {
  return op::to_text(record.slots()[slot].info.dtype) + op::to_text(shape.sizes(record.slots()[slot]));
}

int32_t describe_breach(Miss& miss, const Record& record, const DynamicShape& shape) {
  const size_t place = shape.guard().first_breach(record.sizes()).value_or(0);
  const auto after = std::ranges::upper_bound(record.slots(), place, {}, &Record::Slot::first_size);
  const auto slot = static_cast<int32_t>(after - record.slots().begin() - 1);
  locate(miss, record, node_of(record, slot));
  miss.subject = slot_text(record, slot);
  miss.was = type_text(record, slot, shape);
  miss.is = op::to_text(record.slots()[slot].info.dtype) + op::to_text(Ints(record.sizes(slot)));
  return slot;
}

}  // namespace topcell

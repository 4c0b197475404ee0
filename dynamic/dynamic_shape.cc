#include "dynamic/dynamic_shape.h"

#include <map>

#include "runtime/operation_builder.h"

namespace topcell {
namespace {

using op::Size;

/// Runs a path's shape rules on symbols.
class Inference {
 public:
  Inference(const Record& record, const Widening& widening, SizeEmitter& emitter)
      : record_(record), widening_(widening), emitter_(emitter), builder_(emitter), values_(record.slots().size()) {}

  std::vector<Size> sizes() {
    for (const Declaration& declaration : widening_.declarations) declare(declaration);
    if (widening_.width == Width::unknown && widening_.earlier.empty()) keep_known_arguments();
    int32_t next_slot = 0;
    for (int32_t node = 0; node < std::ssize(record_.nodes()); ++node) {
      for (; next_slot < record_.nodes()[node].first_result; ++next_slot) add_outside(next_slot);
      infer(node);
      next_slot += record_.info(node).result_count();
    }
    std::vector<Size> sizes;
    sizes.reserve(record_.sizes().size());
    for (const Inferred& value : values_) {
      for (int dim = 0; dim < value.type.shape.rank(); ++dim) sizes.push_back(emitter_.find(value.type.shape[dim]));
    }
    return sizes;
  }

 private:
  size_t place_of(int32_t slot, int dim) const { return record_.slots()[slot].first_size + dim; }

  void declare(const Declaration& declaration) {
    DeclaredSizes declared(emitter_);
    const DynamicDetectNodeInfo marker = record_.info(declaration.node);
    for (int i = 0; i < marker.input_count(); ++i) {
      for (int dim = 0; dim < marker.input(i).rank; ++dim) {
        const size_t place = place_of(marker.input(i).slot, dim);
        if (const auto size = declared.size((*declaration.specs)[i], dim, static_cast<int64_t>(place))) {
          emitter_.assume_same(given_.try_emplace(place, *size).first->second, *size);
        }
      }
    }
  }

  void keep_known_arguments() {
    const DynamicDetectNodeInfo marker = record_.info(0);
    for (int i = 0; i < marker.input_count(); ++i) {
      const Ints& shape = widening_.arguments[i].shape;
      for (int dim = 0; dim < marker.input(i).rank && shape[0] != unknown_rank; ++dim) {
        if (shape[dim] != unknown) given_.emplace(place_of(marker.input(i).slot, dim), shape[dim]);
      }
    }
  }

  /// A size that no rule derives.
  Size free_size(int32_t slot, int dim) {
    const size_t place = place_of(slot, dim);
    const int64_t now = record_.sizes()[place];
    if (widening_.width == Width::unknown && !widening_.earlier.empty()) {
      const int64_t before = widening_.earlier[place].raw();
      if (before == now) return now;
      const auto [entry, is_new] = changes_.try_emplace({before, now});
      return is_new ? entry->second = emitter_.leaf(static_cast<int64_t>(place)) : entry->second;
    }
    const bool is_parameter = record_.slots()[slot].info.kind == NodeInfo::Kind::parameter;
    return widening_.width == Width::unknown && is_parameter ? now : emitter_.leaf(static_cast<int64_t>(place));
  }

  const Size* given(int32_t slot, int dim) const {
    const auto entry = given_.find(place_of(slot, dim));
    return entry == given_.end() ? nullptr : &entry->second;
  }

  void add_outside(int32_t slot) {
    const NodeInfo info = record_.slots()[slot].info;
    values_[slot].type.dtype = info.dtype;
    for (int dim = 0; dim < info.rank; ++dim) {
      values_[slot].type.shape.push_back(given(slot, dim) ? *given(slot, dim) : free_size(slot, dim));
    }
  }

  /// The host may overwrite an operand between two uses, so they share no unknown value.
  void forget_operands(Inferred& input) {
    if (!input.values) return;
    for (Size& value : *input.values) {
      if (emitter_.is_opaque(value)) value = emitter_.opaque({});
    }
  }

  void infer(int32_t node) {
    const DynamicDetectNodeInfo info = record_.info(node);
    if (info.result_count() == 0) return;
    inputs_.clear();
    for (int i = 0; i < info.input_count(); ++i) {
      const NodeInfo input = info.input(i);
      inputs_.push_back(&values_[input.slot]);
      if (input.rank == 1 && info.definition().signature.of(i) == op::Dependence::value) {
        emitter_.assume_same(inputs_.back()->type.shape[0], record_.sizes(input.slot)[0]);
      }
    }
    const int32_t first = record_.nodes()[node].first_result;
    builder_.build(info.primitive(), inputs_, std::span(values_).subspan(first, info.result_count()));
    for (Inferred* input : inputs_) forget_operands(*input);
    for (int32_t slot = first; slot < first + info.result_count(); ++slot) {
      op::Shape& shape = values_[slot].type.shape;
      if (shape.rank() != record_.slots()[slot].info.rank)
        op::fail("the shape rule of {} is wrong", info.definition().name);
      for (int dim = 0; dim < shape.rank(); ++dim) {
        if (given(slot, dim)) emitter_.assume_same(shape[dim], *given(slot, dim));
        if (emitter_.is_opaque(emitter_.find(shape[dim]))) emitter_.assume_same(shape[dim], free_size(slot, dim));
      }
    }
  }

  const Record& record_;
  const Widening& widening_;
  SizeEmitter& emitter_;
  OperationBuilder builder_;
  PoolVector<Inferred> values_;
  PoolVector<Inferred*> inputs_;
  std::map<size_t, Size> given_;                         // by place
  std::map<std::pair<int64_t, int64_t>, Size> changes_;  // sizes that changed alike share a symbol
};

}  // namespace

DynamicShape::DynamicShape(const Record& record, const Widening& widening) : width_(widening.width) {
  if (width_ == Width::fixed) {
    sizes_.assign(record.sizes().begin(), record.sizes().end());
  } else {
    sizes_ = Inference(record, widening, *emitter_).sizes();
  }
  guard_ = ShapeProgram(*emitter_, sizes_);
  if (guard_.first_breach(record.sizes())) op::fail("an op's results do not have the shapes that its rule gives");
}

}  // namespace topcell

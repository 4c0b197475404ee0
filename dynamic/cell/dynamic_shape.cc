#include "dynamic/cell/dynamic_shape.h"

#include "dynamic/widening/size_binder.h"
#include "runtime/shapes/operation_builder.h"

namespace topcell {
namespace {

using op::Size;

PoolVector<int64_t> numbers_of(std::span<const Size> fixed) {
  PoolVector<int64_t> numbers;
  for (const Size size : fixed) numbers.push_back(size.raw());
  return numbers;
}

/// Runs a path's shape rules on symbols.
class Inference {
 public:
  Inference(const Journal& journal, const Widening& widening, SizeEmitter& emitter)
      : journal_(journal),
        widening_(widening),
        emitter_(emitter),
        earlier_(numbers_of(widening.earlier)),
        binder_(emitter, widening.width, journal.sizes(), earlier_),
        builder_(emitter),
        values_(journal.slots().size()) {}

  std::vector<Size> sizes() {
    for (const Declaration& declaration : widening_.declarations) declare(declaration);
    if (widening_.width == Width::unknown && earlier_.empty()) keep_known_sizes();
    int32_t next_slot = 0;
    for (int32_t node = 0; node < std::ssize(journal_.entries()); ++node) {
      for (; next_slot < journal_.entries()[node].first_result; ++next_slot) add_outside(next_slot);
      infer(node);
      next_slot += journal_.info(node).result_count();
    }
    std::vector<Size> sizes;
    sizes.reserve(journal_.sizes().size());
    for (const Inferred& value : values_) {
      for (int dim = 0; dim < value.type.shape.rank(); ++dim) sizes.push_back(emitter_.find(value.type.shape[dim]));
    }
    return sizes;
  }

 private:
  size_t position_of(int32_t slot, int dim) const { return journal_.slots()[slot].first_size + dim; }

  void declare(const Declaration& declaration) {
    const DynamicDetectNodeInfo marker = journal_.info(declaration.node);
    PoolVector<size_t> first_positions;
    for (int i = 0; i < marker.input_count(); ++i) first_positions.push_back(position_of(marker.input(i).slot, 0));
    binder_.declare(*declaration.specs, first_positions);
  }

  /// For a path that is new to a cell which has widened already.
  void keep_known_sizes() {
    const DynamicDetectNodeInfo marker = journal_.info(0);
    for (int i = 0; i < marker.input_count(); ++i) {
      const Ints& shape = widening_.arguments[i].shape;
      for (int dim = 0; dim < marker.input(i).rank && shape[0] != unknown_rank; ++dim) {
        if (shape[dim] != unknown) binder_.keep(position_of(marker.input(i).slot, dim));
      }
    }
    for (const Journal::Slot& slot : journal_.slots()) {
      if (slot.info.kind != NodeInfo::Kind::parameter) continue;
      for (int dim = 0; dim < slot.info.rank; ++dim) binder_.keep(slot.first_size + dim);
    }
  }

  void add_outside(int32_t slot) {
    const NodeInfo info = journal_.slots()[slot].info;
    values_[slot].type.dtype = info.dtype;
    for (int dim = 0; dim < info.rank; ++dim) values_[slot].type.shape.push_back(binder_.bind(position_of(slot, dim)));
  }

  /// Gives the input's unknown elements new symbols, since a host may overwrite the tensor before its next use.
  void forget_operands(Inferred& input) {
    if (!input.values) return;
    for (Size& value : *input.values) {
      if (emitter_.is_opaque(value)) value = emitter_.opaque({});
    }
  }

  void infer(int32_t node) {
    const DynamicDetectNodeInfo info = journal_.info(node);
    if (info.result_count() == 0) return;
    inputs_.clear();
    for (int i = 0; i < info.input_count(); ++i) {
      const NodeInfo input = info.input(i);
      inputs_.push_back(&values_[input.slot]);
      if (input.rank == 1 && info.definition().signature.of(i) == op::Dependence::value) {
        emitter_.assume_same(inputs_.back()->type.shape[0], journal_.sizes(input.slot)[0]);
      }
    }
    const int32_t first = journal_.entries()[node].first_result;
    builder_.build(info.primitive(), inputs_, std::span(values_).subspan(first, info.result_count()));
    for (Inferred* input : inputs_) forget_operands(*input);
    for (int32_t slot = first; slot < first + info.result_count(); ++slot) {
      op::Shape& shape = values_[slot].type.shape;
      if (shape.rank() != journal_.slots()[slot].info.rank) {
        op::fail("the shape rule of {} is wrong", info.definition().name);
      }
      for (int dim = 0; dim < shape.rank(); ++dim) {
        const size_t position = position_of(slot, dim);
        if (const Size* declared = binder_.given(position)) emitter_.assume_same(shape[dim], *declared);
        const bool comes_from_data = emitter_.is_opaque(emitter_.find(shape[dim]));
        if (comes_from_data) emitter_.assume_same(shape[dim], binder_.bind(position));
      }
    }
  }

  const Journal& journal_;
  const Widening& widening_;
  SizeEmitter& emitter_;
  PoolVector<int64_t> earlier_;
  SizeBinder binder_;
  OperationBuilder builder_;
  PoolVector<Inferred> values_;
  PoolVector<Inferred*> inputs_;
};

}  // namespace

DynamicShape::DynamicShape(const Journal& journal, const Widening& widening) : width_(widening.width) {
  if (width_ == Width::fixed) {
    sizes_.assign(journal.sizes().begin(), journal.sizes().end());
  } else {
    sizes_ = Inference(journal, widening, *emitter_).sizes();
  }
  guard_ = ShapeProgram(*emitter_, sizes_);
  if (guard_.first_breach(journal.sizes())) op::fail("an op's results do not have the shapes that its rule gives");
}

}  // namespace topcell

#include <topcell/creation.h>
#include <topcell/gradients.h>
#include <topcell/op/call.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <span>

#include "grad/row_sums.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace {

constexpr size_t longest_searched = 16;
constexpr uint32_t vacant = UINT32_MAX;

Tensors scaled(const Tensors& values, Tensor (*scale)(Operand, Operand), const Operand& factor) {
  if (factor.tensor() && factor.tensor()->rank() != 0) {
    const op::Call call("Gradients", factor);
    op::fail("only a number or a 0-d tensor can scale them");
  }
  const detail::Internal internal;
  Tensors results;
  for (const Tensor& value : values) {
    const Tensor result = value.defined() ? scale(value, factor) : value;
    results.push_back(value.defined() && result.dtype() != value.dtype() ? to(result, value.dtype()) : result);
  }
  return results;
}

/// The entry of a table with open addressing that holds the source with this id, or where it would go.
size_t entry_for(uint64_t id, const Tensors& sources, std::span<const uint32_t> positions) {
  const size_t mask = positions.size() - 1;
  size_t entry = (id * 0x9e3779b97f4a7c15ULL >> 32) & mask;
  while (positions[entry] != vacant && sources.begin()[positions[entry]].id() != id) entry = (entry + 1) & mask;
  return entry;
}

}  // namespace

/// Makes dense the gradients that are held as rows. Copies of a `Gradients` share it, and so give the same tensors.
class Gradients::Tables {
 public:
  Tables(const Gradients& gradients, std::span<Tensor> positions) : tables_(positions.size()) {
    for (size_t i = 0; i < positions.size(); ++i) {
      if (positions[i].defined()) tables_[i] = {std::move(positions[i]), gradients.sources_.begin()[i].size(0), {}};
    }
  }

  Tensor dense(size_t i, const Tensor& value) {
    Table& table = tables_[i];
    if (!table.positions.defined()) return value;
    const std::lock_guard lock(mutex_);
    if (!table.dense.defined()) table.dense = spread_rows({value, table.positions}, table.length);
    return table.dense;
  }

  const Tensors& all_dense(const Tensors& values) {
    Tensors all;
    for (size_t i = 0; i < values.size(); ++i) all.push_back(dense(i, values.begin()[i]));
    const std::lock_guard lock(mutex_);
    if (all_.empty()) all_ = std::move(all);
    return all_;
  }

  detail::GradientRows for_update(size_t i, const Tensor& value, detail::RowUse use) {
    const Table& table = tables_[i];
    const bool needs_rows = use == detail::RowUse::always;
    if (table.positions.defined() && use != detail::RowUse::never && !is_dense(table)) {
      // Sorting many positions takes longer than a pass over the table.
      if (needs_rows || 4 * table.positions.numel() < table.length) return merge_rows({value, table.positions});
    }
    // The dense one may have been written to since it was made.
    return needs_rows ? rows_in_use(dense(i, value), table.positions) : detail::GradientRows{dense(i, value)};
  }

 private:
  struct Table {
    Tensor positions;  // undefined if the value is dense from the start
    int64_t length = 0;
    Tensor dense;
  };

  bool is_dense(const Table& table) {
    const std::lock_guard lock(mutex_);
    return table.dense.defined();
  }

  std::mutex mutex_;
  PoolVector<Table> tables_;
  Tensors all_;
};

Gradients Gradients::of_backward_pass(const Tensors& sources, PoolVector<Tensor> results) {
  PoolVector<Tensor> positions(results.begin() + std::ssize(sources), results.end());
  results.resize(sources.size());
  Gradients gradients(sources, Tensors(std::move(results)));
  if (!positions.empty()) {
    gradients.tables_ = std::allocate_shared<Tables>(detail::PoolAllocator<Tables>(), gradients, positions);
  }
  return gradients;
}

detail::GradientRows Gradients::for_update(size_t i, detail::RowUse use) const {
  const Tensor& value = values_.begin()[i];
  if (tables_) return tables_->for_update(i, value, use);
  return use == detail::RowUse::always ? rows_in_use(value, {}) : detail::GradientRows{value};
}

const Tensors& Gradients::reached_values() const { return tables_ ? tables_->all_dense(values_) : values_; }

Gradients::Gradients(Tensors sources, Tensors values) : sources_(std::move(sources)), values_(std::move(values)) {
  const op::Call call("Gradients", Location{});
  if (sources_.size() != values_.size()) op::fail("{} tensors cannot have {} gradients", size(), values_.size());
  if (size() <= longest_searched) return;
  positions_.assign(std::bit_ceil(2 * size()), vacant);
  for (size_t i = size(); i-- > 0;) positions_[entry_for(sources_.begin()[i].id(), sources_, positions_)] = i;
}

Tensors Gradients::values() const {
  Tensors all;
  for (size_t i = 0; i < size(); ++i) all.push_back((*this)[i]);
  return all;
}

Tensor Gradients::operator[](size_t i) const {
  const detail::Internal internal;
  if (!reached(i)) return zeros_like(sources_[i]);
  return tables_ ? tables_->dense(i, values_[i]) : values_[i];
}

std::optional<size_t> Gradients::find(const Tensor& source) const {
  const size_t index = positions_.empty() ? std::ranges::find(sources_, source.id(), &Tensor::id) - sources_.begin()
                                          : positions_[entry_for(source.id(), sources_, positions_)];
  return index < size() ? std::optional(index) : std::nullopt;
}

size_t Gradients::index_of(const Tensor& source) const {
  const op::Call call("Gradients", Location{}, source);
  const std::optional<size_t> index = find(source);
  if (!index) op::fail("the gradient of this tensor was not asked for");
  return *index;
}

Gradients& Gradients::operator+=(const Gradients& other) {
  const detail::Internal internal;
  Tensors sources = sources_;
  for (const Tensor& source : other.sources_) {
    if (!find(source)) sources.push_back(source);
  }
  // A source may be listed twice, and each entry is then its whole gradient.
  Tensors sums;
  for (size_t i = 0; i < sources.size(); ++i) {
    const Tensor own = i < size() && reached(i) ? (*this)[i] : Tensor();
    const std::optional<size_t> position = other.find(sources[i]);
    if (!position || !other.reached(*position)) {
      sums.push_back(own);
    } else if (own.defined()) {
      sums.push_back(own + other[*position]);
    } else {
      sums.push_back(clone(other[*position]));
    }
  }
  *this = Gradients(std::move(sources), std::move(sums));
  return *this;
}

Gradients& Gradients::operator*=(Operand factor) {
  values_ = scaled(reached_values(), mul, factor);
  tables_.reset();
  return *this;
}

Gradients& Gradients::operator/=(Operand divisor) {
  values_ = scaled(reached_values(), div, divisor);
  tables_.reset();
  return *this;
}

}  // namespace topcell

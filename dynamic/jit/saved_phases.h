#pragma once

#include <list>

#include "dynamic/jit/phase.h"
#include "dynamic/widening/backoff.h"
#include "dynamic/widening/size_binder.h"

namespace topcell {

/// The phases of one jitted function: finds the one that serves a call, traces a new one as wide as it should be, and
/// keeps them within their budget.
class SavedPhases {
 public:
  /// One call of the function.
  struct Query {
    const Jit::Function& function;
    const Tensors& arguments;
    CallSignature signature;
    PoolVector<int64_t> sizes;
  };

  /// Moves the phase to the front. Null if none serves.
  Phase* find(const Query& query);
  /// Says why none serves.
  void describe(const Query& query, Miss& miss) const;
  /// Puts a new phase at the front, and tells `miss` whether it has widened. It may throw `Phase::NeedsFunction`.
  Phase& add(const Query& query, const Specs& specs, Miss& miss);

  /// Whether the phase for such a call has lately proved larger than the whole budget.
  bool is_too_large(const Query& query);
  /// Counts the front phase anew, which `query` has used, and drops others until all fit. If it does not fit even
  /// alone, it is dropped instead, and the result is false.
  bool fit_into(size_t budget, const Query& query, CellStats& counts);

  size_t count() const { return entries_.size(); }
  size_t bytes() const { return bytes_; }

 private:
  /// What a `SizeBinder` was given, so that another phase can be traced just as wide.
  struct SizePattern {
    Width width;
    PoolVector<int64_t> sizes;
    PoolVector<int64_t> earlier;

    std::vector<op::Size> symbols(SizeEmitter& emitter, const CallSignature& signature, const Specs& specs) const;
    bool fits(const Query& query) const;
  };

  struct Entry {
    SizePattern pattern;
    Phase phase;
    size_t counted_bytes = 0;
  };

  const Entry* widest_for(const CallSignature& signature) const;
  SizePattern pattern_for(const Query& query, bool is_declared) const;
  Phase trace(const Query& query, const Phase::SizeMaker& make_sizes) const;
  std::list<Entry>::iterator remove(std::list<Entry>::iterator entry);

  std::list<Entry> entries_;  // the most recently used comes first
  size_t bytes_ = 0;
  Backoff too_large_;
  bool integers_vary_ = false;  // something that the function captures has changed since a trace
};

}  // namespace topcell

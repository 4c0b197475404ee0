#pragma once

#include <list>

#include "dynamic/jit/phase.h"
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

    bool matches(const Phase& phase) const { return phase.signature() == signature && phase.serves(sizes); }
  };

  /// Moves the phase to the front. Null if none serves.
  Phase* find(const Query& query);
  /// Says why none serves.
  void describe(const Query& query, Miss& miss) const;
  /// Puts a new phase at the front, and tells `miss` whether it has widened. It may throw `Phase::NeedsFunction`.
  Phase& add(const Query& query, const Specs& specs, Miss& miss);

  /// Counts the phases anew, since backward passes add graphs to them. One that is larger than the whole budget loses
  /// its graphs, and then the least recently used go until all fit. Updates the counts that concern memory.
  void fit_into(size_t budget, CellStats& counts);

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
  };

  const Entry* widest_for(const CallSignature& signature) const;
  SizePattern pattern_for(const Query& query, bool is_declared) const;
  Phase trace(const Query& query, const Phase::SizeMaker& make_sizes) const;

  std::list<Entry> entries_;    // the most recently used comes first
  bool integers_vary_ = false;  // something that the function captures has changed since a trace
};

}  // namespace topcell

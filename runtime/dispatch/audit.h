#pragma once

// A tape sees only ops. Where a user's code turns elements into host numbers, or runs ops that no tape records, its
// result looks like a constant, and a gradient through it would be zero. An audit follows such code, and ties each
// result to the tensors that it depends on unseen. A gradient by those is then an error.

#include <optional>

#include "runtime/modes/observer.h"
#include "runtime/tensor/id_map.h"

namespace topcell {
namespace op {

// `ops/` defines these two.
const detail::Definition& detach_definition();
/// `value`, as one that also depends on `sources`, in a way that has no derivative. `are_captured` says that the
/// forward function of a custom gradient captured them; otherwise recorded code read them.
Tensor underivable(const Tensor& value, const Tensors& sources, bool are_captured);

}  // namespace op

class detail::Audit {
 public:
  enum class Subject : uint8_t { forward, backward, override };

  /// For the forward function of a custom gradient, of which no op is recorded.
  static Audit of_forward(const Tensors& inputs);
  /// For a backward closure or a gradient rule, whose ops are recorded. `forward` is the ended audit of the function
  /// that a closure belongs to, if any; `given` then are that function's inputs and outputs.
  static Audit of_backward(const Tensors& given = {}, const Audit* forward = nullptr);

  /// For an override. A number that it makes from elements is a constant, as it would be anywhere in a program.
  static Audit of_override();

  /// Calls the user's code under this audit.
  template <class Code>
  void follow(const Code& code) {
    const Audited audited(this);
    code();
    end_id_ = next_id();
  }
  /// A tensor that the code is given. Those from before the audit count as such when they are first used.
  void add_source(const Tensor& tensor);

  void record(const detail::Definition& definition, op::Inputs inputs, std::span<const Tensor> results);
  /// The elements go into other tensors by no op.
  void lose_track_of(const Tensor& tensor);
  void read_on_host(const Tensor& tensor);
  void write(const Tensor& target, const Tensor& source);

  /// `value`, which stands for the code's `result`. A gradient through it by what `result` depends on unseen fails.
  Tensor guarded(const Tensor& value, const Tensor& result);
  /// Lets go of the sources, for an audit that stays only as the `forward` of others.
  void release_sources() { sources_ = {}; }

 private:
  /// One bit for each source: the low half for those given at the start, and the rest for others. Past that number they
  /// share bits, which can only add to a dependence.
  using Sources = uint64_t;
  static constexpr Sources values = 0xffffffff;
  static constexpr Sources host_numbers = Sources{1} << 63;

  struct Dependence {
    Sources all = 0;
    Sources unseen = 0;
  };
  struct Entry {
    Dependence dependence;
    uint64_t version;
  };

  Audit(Subject subject, const Tensors& given, const Audit* forward);

  Sources bit_of(size_t source) const { return Sources{1} << (source < value_count_ ? source % 32 : 32 + source % 31); }
  static Dependence unseen(Sources sources) { return {sources, sources}; }
  void set(const Tensor& tensor, Dependence dependence);
  std::optional<Dependence> find(const Tensor& tensor) const;
  Dependence dependence_of(const Tensor& tensor);
  Sources inputs_behind(const Tensor& stashed) const;

  Subject subject_;
  const Audit* forward_;
  Audit* outer_;
  size_t value_count_;  // these come first among the sources
  Tensors sources_;
  Sources lost_ = 0;          // any tensor that no op has made may depend on these
  Sources read_on_host_ = 0;  // those of them on which a plain number may depend
  IdMap positions_;
  PoolVector<Entry> entries_;
  uint64_t first_id_ = next_id();
  uint64_t end_id_ = 0;
  uint64_t serial_ = ++thread_state.last_serial;  // so that a later `Pause` shows
};

}  // namespace topcell

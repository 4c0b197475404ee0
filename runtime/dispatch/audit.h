#pragma once

// A tape sees only ops. Where a user's code turns elements into host numbers, or runs ops that no tape records, its
// result looks like a constant, and a gradient through it would be zero. An audit follows such code, and ties each
// result to the tensors that it depends on in such an *unseen* way. A gradient by those tensors is then an error.
//
// A *source* is a tensor that comes into the code from outside: one that it is given, or one that it has captured. For
// each tensor that the code uses, the audit keeps the set of sources that it depends on, and which of them are unseen.

#include <optional>

#include "runtime/modes/observer.h"
#include "runtime/tensor/id_map.h"

namespace topcell {
namespace op {

// `ops/` defines these three.
const detail::Definition& clone_definition();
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
  /// Adds a tensor that the code is given. A tensor that it has captured becomes a source when it is first used.
  void add_source(const Tensor& tensor);

  void record(const detail::Definition& definition, op::Inputs inputs, std::span<const Tensor> results);
  /// Tells this thread's audit, if it has one, that a transform has made a tensor of others in a way that tapes follow.
  static void note_origin(const Tensor& made, const Tensors& origins);
  /// Notes that the elements leave by a way that is no op, so any tensor later made without an op may hold them.
  void lose_track_of(const Tensor& tensor);
  /// The same, where the elements become plain numbers, which a backward closure may capture.
  void read_on_host(const Tensor& tensor);
  void write(const Tensor& target, const Tensor& source);

  /// Gives `value`, which the caller hands on for the code's `result`, tied to the unseen sources of `result`.
  /// A gradient through it by one of those sources fails.
  Tensor guarded(const Tensor& value, const Tensor& result);
  /// Lets go of the sources, for an audit that stays only as the `forward` of others.
  void release_sources() { sources_ = {}; }

 private:
  /// A set of sources. Bits 0 to 31 are for those given at the start, and bits 32 to 62 for those met later. If there
  /// are more sources than bits they share bits, so the audit may see a dependence too many but never misses one.
  using Sources = uint64_t;
  static constexpr Sources given_sources = 0xffffffff;
  /// This bit is no source. It marks what depends on a tensor that the code has made without an op.
  static constexpr Sources host_numbers = Sources{1} << 63;

  struct Dependence {
    Sources all = 0;
    Sources unseen = 0;  // the part of `all` that is reached by a way that no tape records
  };
  struct Entry {
    Dependence dependence;
    uint64_t version;  // of the tensor's elements when the dependence was set
  };

  Audit(Subject subject, const Tensors& given, const Audit* forward);

  Sources bit_of(size_t source) const {
    const size_t bit = source < given_count_ ? source % 32 : 32 + source % 31;
    return Sources{1} << bit;
  }
  static Dependence unseen(Sources sources) { return {sources, sources}; }
  void set(const Tensor& tensor, Dependence dependence);
  std::optional<Dependence> find(const Tensor& tensor) const;
  Dependence dependence_of(const Tensor& tensor);
  Sources inputs_behind(const Tensor& stashed) const;

  Subject subject_;
  const Audit* forward_;
  Audit* outer_;
  size_t given_count_;  // how many sources were given at the start; they come first in `sources_`
  Tensors sources_;
  Sources lost_ = 0;          // any tensor that the code makes without an op may depend on these
  Sources read_on_host_ = 0;  // the part of `lost_` on which a plain number may depend
  IdMap positions_;           // from a tensor's id to its position in `entries_`
  PoolVector<Entry> entries_;
  uint64_t first_id_ = next_id();  // the tensors that the code makes have ids in [first_id_, end_id_)
  uint64_t end_id_ = 0;
  uint64_t serial_ = ++thread_state.last_serial;  // tells a `Pause` inside the code from one around it
};

}  // namespace topcell

#include "kernels/families/fused.h"

#include <algorithm>
#include <utility>

#include "kernels/families/fused_table.h"
#include "kernels/families/moments.h"
#include "kernels/families/reduce.h"
#include "kernels/layout/copy.h"
#include "kernels/layout/dense.h"
#include "kernels/layout/walk.h"
#include "kernels/machine/threads.h"

namespace topcell::kernels {
namespace {

constexpr int64_t block_elements = 1024;
constexpr int64_t largest_piece = int64_t{64} << 10;

/// Hands out parts of one scratch buffer. Each is padded, so that neighbours do not share cache sets.
class Arena {
 public:
  static int64_t room(int64_t bytes) { return (bytes + 127) / 64 * 64; }

  explicit Arena(int64_t bytes) : memory_(bytes), next_(memory_.as<char>()) {}
  char* take(int64_t bytes) { return std::exchange(next_, next_ + room(bytes)); }

 private:
  Scratch memory_;
  char* next_;
};

/// How `reduce` makes a sum: first along the innermost run of summed dimensions, in blocks, and then over what is left.
/// The first round can be made piece by piece, while the terms are in the cache, if the terms of each block are
/// consecutive. `piece` is the elements of such a piece, or else 0.
struct SumPlan {
  Lines lines;
  unsigned left_dims = 0;  // those summed dimensions that come before the run
  int64_t result_count = 1;
  int64_t piece = 0;

  SumPlan(const FusedSum& sum, const View& shape) : lines{sum.dtype, 1, 1, 1} {
    for (int d = shape.rank; d-- > 0;) {
      const int64_t size = shape.sizes[d];
      const bool summed = sum.dims >> d & 1;
      if (size == 1) continue;
      if (!summed) result_count *= size;
      if (lines.outer > 1 || (!summed && lines.length > 1)) {
        lines.outer *= size;
        left_dims |= unsigned{summed} << d;
      } else {
        (summed ? lines.length : lines.inner) *= size;
      }
    }
    const int64_t block = block_length(lines);
    if (lines.length > 1 && lines.length <= block && lines.inner == 1) piece = block / lines.length * lines.length;
    if (lines.length > block && lines.outer == 1 && block * lines.inner <= largest_piece) piece = block * lines.inner;
  }

  /// Whether its one line is several blocks, of which each piece is one.
  bool has_blocks() const { return lines.length > block_length(lines); }
  /// Whether the pieces give partial sums, which need a second round.
  bool has_partials() const { return has_blocks() || left_dims != 0; }
  /// The sums that the first round makes of so many elements.
  int64_t results_in(int64_t elements) const {
    return has_blocks() ? pieces(elements, piece) * lines.inner : elements / lines.length;
  }

  /// Sums [rows, inner] by columns if there are blocks, and otherwise [results, length] by rows.
  void sum(void* out, void* in, int64_t elements) const {
    const int64_t width = has_blocks() ? lines.inner : lines.length;
    const int64_t sizes[] = {elements / width, width};
    const int64_t strides[] = {width, 1};
    reduce(Reduction::sum, out, {in, lines.dtype, 2, sizes, strides}, has_blocks() ? 1 : 2);
  }

  void sum_partials(void* out, void* partials, const View& shape) const {
    if (has_blocks()) return sum(out, partials, results_in(element_count(shape)));
    // There is one for each line, so they have the dimensions before the run.
    int rank = 0;
    for (int64_t count = 1; count < lines.outer; ++rank) count *= shape.sizes[rank];
    int64_t strides[max_rank];
    for (int d = 0; d < rank; ++d) strides[d] = shape.strides[d] / lines.length;
    reduce(Reduction::sum, out, {partials, lines.dtype, rank, shape.sizes, strides}, left_dims);
  }
};

class FusedRun {
 public:
  FusedRun(const FusedProgram& program, const View& shape, std::span<const View> inputs, std::span<const View> outputs,
           std::span<const FusedSum> sums, bool may_sum_pieces)
      : program_(program),
        shape_(shape),
        inputs_(inputs),
        sums_(sums),
        count_(element_count(shape)),
        first_summed_(static_cast<int32_t>(inputs.size() + outputs.size())),
        buffer_count_(first_summed_ + program.summed_buffers + program.temporary_buffers),
        piece_(may_sum_pieces ? common_piece() : 0),
        shared_(Arena::room(buffer_count_ * int64_t{sizeof(Buffer)}) + Arena::room(buffer_count_) + bytes_for_sums() +
                Arena::room(std::ssize(sums) * int64_t{sizeof(char*)})),
        buffers_(reinterpret_cast<Buffer*>(shared_.take(buffer_count_ * int64_t{sizeof(Buffer)}))),
        partials_(reinterpret_cast<char**>(shared_.take(std::ssize(sums) * int64_t{sizeof(char*)}))),
        is_repeated_(reinterpret_cast<bool*>(shared_.take(buffer_count_))) {
    for (const auto& step : program.instructions) widest_item_ = std::max(widest_item_, item_size(step.operands));
    Buffer* buffer = buffers_;
    for (const View& input : inputs) *buffer++ = buffer_for(input);
    for (const View& output : outputs) *buffer++ = {output.as<char>(), item_size(output.dtype), Buffer::whole};
    std::fill(buffer, buffers_ + buffer_count_, Buffer{nullptr, 0, Buffer::temporary});
    for (size_t i = 0; i < sums.size(); ++i) {
      partials_[i] = shared_.take(bytes_for(sums[i]));
      Buffer& summed = buffers_[sums[i].buffer];
      if (summed.kind != Buffer::temporary) continue;
      summed = {nullptr, item_size(sums[i].dtype), piece_ ? Buffer::piece : Buffer::whole};
      if (!piece_) summed.data = is_no_sum(sums[i]) ? static_cast<char*>(sums[i].out) : partials_[i];
    }
    for (int32_t s = 0; s < buffer_count_; ++s) {
      is_repeated_[s] = buffers_[s].kind == Buffer::repeated;
      own_bytes_ += buffer_bytes(buffers_[s]) ? Arena::room(buffer_bytes(buffers_[s])) : 0;
    }
  }

  /// Gives false if a sum of pieces may have overflowed, since its terms are then gone and it cannot be mended.
  bool run() const {
    constexpr double nanoseconds_for_an_element = 0.2;
    const double work =
        double(count_) * double(program_.instructions.size() + sums_.size()) * nanoseconds_for_an_element;
    for_ranges(count_, piece_ ? piece_ : serial_map_limit, work,
               [&](int64_t begin, int64_t end) { run_piece(begin, end); });
    for (size_t i = 0; i < sums_.size(); ++i) {
      const FusedSum& sum = sums_[i];
      if (buffers_[sum.buffer].data == sum.out) continue;
      if (!piece_) {
        careful_sum(sum.out, {buffers_[sum.buffer].data, sum.dtype, shape_.rank, shape_.sizes, shape_.strides},
                    sum.dims);
        continue;
      }
      const SumPlan plan(sum, shape_);
      if (plan.has_partials()) plan.sum_partials(sum.out, partials_[i], shape_);
      if (!have_finite_total(sum.dtype, sum.out, plan.result_count)) return false;
    }
    return true;
  }

 private:
  struct Buffer {
    enum Kind : uint8_t { whole, repeated, gathered, piece, temporary };

    char* data;
    int64_t item;
    Kind kind;
  };

  /// 0 unless every sum can be made from the same pieces; then the summed values are written whole and summed after.
  int64_t common_piece() const {
    const int64_t piece = sums_.empty() || count_ <= block_elements ? 0 : SumPlan(sums_[0], shape_).piece;
    const auto agrees = [&](const FusedSum& sum) { return SumPlan(sum, shape_).piece == piece; };
    return piece != 0 && std::ranges::all_of(sums_, agrees) ? piece : 0;
  }

  /// A broadcast that was left to run time may turn out to be none.
  bool is_no_sum(const FusedSum& sum) const {
    for (int d = 0; d < shape_.rank; ++d) {
      if (sum.dims >> d & 1 && shape_.sizes[d] != 1) return false;
    }
    return true;
  }

  /// For its partial sums if it is made in pieces, and otherwise for all its terms, unless they are in memory anyway.
  int64_t bytes_for(const FusedSum& sum) const {
    if (!piece_) return sum.buffer < first_summed_ || is_no_sum(sum) ? 0 : count_ * item_size(sum.dtype);
    const SumPlan plan(sum, shape_);
    return plan.has_partials() ? plan.results_in(count_) * item_size(sum.dtype) : 0;
  }

  int64_t bytes_for_sums() const {
    int64_t bytes = 0;
    for (const FusedSum& sum : sums_) bytes += Arena::room(bytes_for(sum));
    return bytes;
  }

  Buffer buffer_for(const View& input) const {
    bool dense = true;
    bool single = true;
    int64_t count = 1;
    for (int d = input.rank; d-- > 0; count *= input.sizes[d]) {
      dense &= input.sizes[d] == 1 || input.strides[d] == count;
      single &= input.sizes[d] == 1 || input.strides[d] == 0;
    }
    if (dense && count == count_) return {input.as<char>(), item_size(input.dtype), Buffer::whole};
    return {input.as<char>(), 0, single ? Buffer::repeated : Buffer::gathered};
  }

  int64_t buffer_bytes(const Buffer& buffer) const {
    return buffer.kind <= Buffer::repeated
               ? 0
               : std::min(buffer.kind == Buffer::piece ? piece_ : block_elements, count_) * widest_item_;
  }

  void run_piece(int64_t begin, int64_t end) const {
    Arena own(own_bytes_ + Arena::room(buffer_count_ * int64_t{sizeof(char*)}));
    auto* const at = reinterpret_cast<char**>(own.take(buffer_count_ * int64_t{sizeof(char*)}));
    for (int32_t s = 0; s < buffer_count_; ++s) {
      at[s] = buffers_[s].kind <= Buffer::repeated ? buffers_[s].data + begin * buffers_[s].item
                                                   : own.take(buffer_bytes(buffers_[s]));
    }
    int64_t first = begin;
    for (;; first += block_elements) {
      run_block(at, first, std::min(block_elements, end - first));
      if (end - first <= block_elements) break;
      for (int32_t s = 0; s < buffer_count_; ++s) at[s] += block_elements * buffers_[s].item;
    }
    for (size_t i = 0; piece_ && i < sums_.size(); ++i) {
      const FusedSum& sum = sums_[i];
      const SumPlan plan(sum, shape_);
      const int64_t item = item_size(sum.dtype);
      char* out = plan.has_partials() ? partials_[i] : static_cast<char*>(sum.out);
      plan.sum(out + begin / piece_ * plan.results_in(piece_) * item, at[sum.buffer] - (first - begin) * item,
               end - begin);
    }
  }

  void run_block(char* const* at, int64_t first, int64_t count) const {
    for (size_t s = 0; s < inputs_.size(); ++s) {
      if (buffers_[s].kind == Buffer::gathered) copy_range(at[s], inputs_[s], shape_, first, count);
    }
    for (std::span rest = program_.instructions; !rest.empty(); rest = rest.subspan(rest[0].chain_length)) {
      const auto chain = rest.first(rest[0].chain_length);
      int64_t done = 0;
      if (chain[0].cheap != CheapFunction::none) {
        const ChainLoop loop = chain[0].operands == float32 ? fused_table().floats : fused_table().doubles;
        done = loop(chain, at, is_repeated_, count);
      }
      if (done == count) continue;
      for (const FusedProgram::Instruction& instruction : chain) run_alone(instruction, at, done, count);
    }
  }

  /// For the elements of a block from `first` on. That is 0 unless all the buffers have the dtype of the operands.
  void run_alone(const FusedProgram::Instruction& instruction, char* const* at, int64_t first, int64_t count) const {
    const int64_t offset = first * item_size(instruction.operands);
    const void* operands[3];
    unsigned repeated = 0;
    for (int i = 0; i < 3; ++i) {
      const int32_t buffer = instruction.inputs[i];
      operands[i] = at[buffer] + (is_repeated_[buffer] ? 0 : offset);
      repeated |= unsigned{is_repeated_[buffer]} << i;
    }
    const MapLoop loop = is_same_isa_ ? instruction.loop : map_loop(instruction.function, instruction.operands);
    loop(at[instruction.out] + offset, operands, repeated, count - first);
  }

  const FusedProgram& program_;
  View shape_;
  std::span<const View> inputs_;
  std::span<const FusedSum> sums_;
  int64_t count_;
  int32_t first_summed_;
  int32_t buffer_count_;
  int64_t piece_;
  Arena shared_;
  Buffer* buffers_;
  char** partials_;
  bool* is_repeated_;  // by buffer
  bool is_same_isa_ = program_.isa == isa();
  int64_t widest_item_ = 0;
  int64_t own_bytes_ = 0;  // that each task needs
};

}  // namespace

void run_fused(const FusedProgram& program, View shape, std::span<const View> inputs, std::span<const View> outputs,
               std::span<const FusedSum> sums) {
  // A block would be too short a range of a transposed input, which is therefore copied whole.
  const auto is_transposed = [](const View& input) { return least_quick_range(input) > block_elements; };
  if (const auto transposed = std::ranges::find_if(inputs, is_transposed); transposed != inputs.end()) {
    const DenseScratch dense(*transposed, transposed->dtype);
    copy(dense.view(), *transposed);
    const Scratch memory(inputs.size_bytes());
    const std::span<View> others(memory.as<View>(), inputs.size());
    std::ranges::copy(inputs, others.begin());
    others[transposed - inputs.begin()] = dense.view();
    return run_fused(program, shape, others, outputs, sums);
  }
  if (FusedRun(program, shape, inputs, outputs, sums, true).run()) return;
  FusedRun(program, shape, inputs, outputs, sums, false).run();
}

}  // namespace topcell::kernels

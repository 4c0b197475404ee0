#pragma once

// Note [Plans]
// On small tensors, a node spends most of its time around its kernel: it infers a shape, allocates a tensor, works out
// a walk and finds a loop. A plan has all of that done for one layout of a graph's arguments. It is a flat list of
// kernel calls on addresses. Most values lie in one arena and are never tensors, and a view is only another address.
//
// A node on large tensors gains nothing by that, and runs as it does without a plan, on the tensors in the registers. A
// value that such a node reads, or that the graph gives, is allocated as a tensor even if a planned call fills it. So
// no tensor ever points into the arena.

#include <variant>

#include "grad/runner/node_list.h"
#include "kernels/layout/map.h"
#include "kernels/layout/move.h"

namespace topcell {

struct Plan {
  /// So many bytes from the first element of a base. The bases are the registers, then the constants, then the arena.
  struct Address {
    int32_t base = 0;
    int32_t offset = 0;

    char* in(char* const* bases) const { return bases[base] + offset; }
    bool operator==(const Address&) const = default;
  };

  /// Strided elements.
  struct Operand {
    Address address;
    uint32_t first_extent;  // its sizes and then its strides, in `extents`
    DType dtype;
    uint8_t rank;
    bool is_contiguous;
  };

  /// An elementwise function on contiguous elements. A function of fewer inputs has `out` for the rest.
  struct MapCall {
    kernels::MapLoop loop;
    Address out;
    std::array<Address, 3> inputs;
    int32_t count;
    uint32_t repeated;

    void run(char* const* bases) const {
      const void* starts[] = {inputs[0].in(bases), inputs[1].in(bases), inputs[2].in(bases)};
      loop(out.in(bases), starts, repeated, count);
    }
  };

  /// A copy of rows × columns elements. The strides are in bytes.
  struct MoveCall {
    struct Grid {
      Address address;
      int32_t row_stride;
      int32_t column_stride;

      bool operator==(const Grid&) const = default;
    };

    Grid out;
    Grid in;
    int32_t rows;
    int32_t columns;
    int32_t item_bytes;

    void run(char* const* bases) const {
      kernels::move_grid({out.address.in(bases), out.row_stride, out.column_stride},
                         {in.address.in(bases), in.row_stride, in.column_stride}, rows, columns, item_bytes);
    }
  };

  /// A primitive's `compute`.
  struct KernelCall {
    const detail::Definition* definition;
    const char* call;
    uint32_t first_attribute;
    uint32_t first_operand;  // its inputs, and then its results
    uint32_t input_count;
    uint32_t result_count;
  };

  /// An instruction of the node list.
  struct NodeCall {
    uint32_t instruction;
    bool may_donate;
  };

  /// Gives a register a new tensor.
  struct Allocation {
    NodeList::Register target;
    uint32_t first_extent;  // its sizes, in `extents`
    DType dtype;
    uint8_t rank;
  };

  struct Release {
    NodeList::Register target;
  };

  using Call = std::variant<MapCall, MoveCall, KernelCall, NodeCall, Allocation, Release>;

  static int32_t base_of(const NodeList& nodes, NodeList::Register operand) {
    return operand < 0 ? nodes.register_count + NodeList::position_of_constant(operand) : operand;
  }
  static int32_t arena_base(const NodeList& nodes) {
    return nodes.register_count + static_cast<int32_t>(nodes.constants.size());
  }

  /// Does what `nodes.run` would, for arguments that are laid out as those were for which the plan was made.
  void run(const NodeList& nodes, NodeList::Registers& registers) const;
  size_t bytes() const;

  PoolVector<Call> calls;
  PoolVector<Operand> operands;
  PoolVector<int64_t> extents;
  PoolVector<uint64_t> attributes;
  int64_t arena_bytes = 0;
  uint32_t most_operands = 0;  // of a `KernelCall`
};

}  // namespace topcell

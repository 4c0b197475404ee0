// Stacks a dataset's items into a batch.

#include <topcell/detail/borrowed_streams.h>
#include <topcell/detail/messages.h>
#include <topcell/nn/loader.h>
#include <topcell/op/call.h>
#include <topcell/ops/slices.h>
#include <topcell/scopes.h>

namespace topcell::detail {
namespace {

std::string item_title(const Items& items, int64_t row) {
  return "item " + std::to_string(row) + (items.name ? " (" + items.name(row) + ')' : "");
}

/// Its random numbers follow from the epoch and the row, so they do not depend on the batch or the thread.
Tensors made_item(const Items& items, int64_t row, uint64_t seed) try {
  const BorrowedStreams streams(seed, row);
  return items.item(row);
} catch (const std::bad_alloc&) {
  throw;
} catch (const Error& error) {
  rethrow_at("Loader, " + item_title(items, row), error);
} catch (const std::exception& error) {
  rethrow_at("Loader, " + item_title(items, row), Error(error.what()));
}

}  // namespace

Tensors collate(const Items& items, const Ints& rows, uint64_t seed) {
  // A worker's thread has no tape, and a batch is the same with and without workers.
  const Pause pause;
  // An empty shard takes its dtypes and shapes from the first item.
  const Ints made_rows = rows.empty() ? Ints{0} : rows;
  std::vector<Tensors> made;
  for (const int64_t row : made_rows) made.push_back(made_item(items, row, seed));

  const Internal internal;
  Tensors batch;
  for (size_t part = 0; part < made[0].size(); ++part) {
    const Tensor first = made[0][part];
    Tensors column;
    for (size_t i = 0; i < made.size(); ++i) {
      const Tensor tensor = made[i][part];
      if (tensor.dtype() != first.dtype() || tensor.shape() != first.shape()) {
        throw Error("Loader: " + item_title(items, made_rows[i]) + " has a " + op::to_text(tensor) + ", but " +
                    item_title(items, made_rows[0]) + " has a " + op::to_text(first) +
                    "; resize, crop or pad the items to one shape and dtype");
      }
      column.push_back(tensor);
    }
    batch.push_back(rows.empty() ? narrow(stack(column), 0, 0, 0) : stack(column));
  }
  return batch;
}

}  // namespace topcell::detail

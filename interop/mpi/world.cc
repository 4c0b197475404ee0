#include <sched.h>
#include <topcell/creation.h>
#include <topcell/machine.h>
#include <topcell/mpi.h>
#include <topcell/op/call.h>
#include <topcell/ops.h>
#include <topcell/scopes.h>

#include <algorithm>
#include <bit>

#include "interop/mpi/channel.h"
#include "interop/mpi/streams.h"
#include "interop/mpi/transfers.h"

namespace topcell::mpi {
namespace {

/// The cores that this rank may run on, over the ranks that may run on any of them.
int share_of_cores(MPI_Comm communicator) {
  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  int neighbours = 0;
  MPI_Comm_size(host, &neighbours);
  cpu_set_t own{};
  sched_getaffinity(0, sizeof(own), &own);
  std::vector<cpu_set_t> all(neighbours);
  MPI_Allgather(&own, sizeof(own), MPI_BYTE, all.data(), sizeof(own), MPI_BYTE, host);
  MPI_Comm_free(&host);
  const auto rivals = std::ranges::count_if(all, [&](cpu_set_t cores) {
    CPU_AND(&cores, &cores, &own);
    return CPU_COUNT(&cores) != 0;
  });
  return rivals == 0 ? 1 : std::max<int>(1, CPU_COUNT(&own) / rivals);
}

std::string label_of(const Tensor& source, size_t position) {
  return source.name().empty() ? "entry " + op::to_text(position) : std::string(source.name());
}

Tensor converted(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == dtype ? tensor : untracked_copy(tensor, dtype);
}

int64_t digest_of(const Tensor& tensor) {
  const Tensor copy = untracked_copy(tensor, tensor.dtype());
  const std::string_view bytes(static_cast<const char*>(copy.body().data), copy.numel() * item_size(copy.dtype()));
  return static_cast<int64_t>(std::hash<std::string_view>()(bytes));
}

}  // namespace

World::World() : World(whole_job()) {}

World::World(MPI_Comm communicator)
    : channel_(std::make_unique<Channel>(communicator)), streams_(std::make_unique<RankStreams>(*channel_)) {
  // Bits differ between instruction sets, so ranks that used several would drift apart.
  set_isa(static_cast<Isa>(all_reduce(scalar(static_cast<int>(isa())), Reduce::min).item<int>()));
  const int share = share_of_cores(channel_->communicator());
  const char* asked = std::getenv("TOPCELL_THREADS");
  if (!asked || !*asked) set_thread_count(std::min(thread_count(), share));
}

World::~World() = default;

int World::rank() const { return channel_->rank(); }

int World::size() const { return channel_->size(); }

void World::broadcast(const NamedTensors& tensors, int root) const {
  const op::Call call("broadcast", Location{});
  if (root < 0 || root >= size()) op::fail("there is no rank {} among {}", root, size());
  Intent intent{"broadcast from rank " + op::to_text(root)};
  const Pause pause;
  Tensors copies;
  for (const auto& [name, tensor] : tensors) {
    intent.operands.emplace_back(name, op::to_text(tensor));
    copies.push_back(untracked_copy(tensor, tensor.dtype()));
  }
  channel_->agree(intent);
  for (const Tensor& copy : copies) broadcast_elements(channel_->communicator(), copy, root);
  for (size_t i = 0; i < tensors.size() && rank() != root; ++i) tensors[i].tensor.copy_from(copies[i]);
}

void World::require_same_parameters(const Tensors& sources) const {
  const Pause pause;
  Ints digests;
  for (const Tensor& source : sources) digests.push_back(source.is_parameter() ? digest_of(source) : 0);
  const Tensors all = all_gather(tensor(digests));
  for (int other = 1; other < size(); ++other) {
    for (size_t i = 0; i < sources.size(); ++i) {
      if (all[other].data<int64_t>()[i] == all[0].data<int64_t>()[i]) continue;
      op::fail(
          "rank {} holds other values of {} than rank 0, so they train different models; call broadcast after making "
          "or loading the model, and give every rank the same averaged gradients and rates",
          other, label_of(sources[i], i));
    }
  }
}

Gradients World::average(const Gradients& gradients, int64_t rows) const {
  const op::Call call("average", Location{});
  if (rows < 0) op::fail("rows must be at least 0, but is {}", rows);
  // Whatever may throw comes before the roll call or after the last transfer, where the others can hear of it.
  Intent intent{"average"};
  std::vector<Tensor> parts(gradients.size());
  std::vector<int64_t> counts;  // for each entry, the ranks that reached it; those that ask for a check; the rows
  bool is_check_due = false;
  // A mean over no rows is NaN, which a weight of 0 would not remove.
  const auto has_own = [&](size_t i) { return rows != 0 && gradients.reached(i); };
  const auto make_part = [&](size_t i) {
    parts[i] = zeros(gradients.sources()[i].shape(), {summed_as(gradients.sources()[i].dtype())});
    if (has_own(i)) parts[i].copy_from(gradients[i]);
  };
  for (const Tensor& source : gradients.sources()) {
    const size_t i = counts.size();
    if (!is_differentiable(source.dtype())) op::fail("only floating tensors have an average, not {}", source);
    const bool frozen = source.is_parameter() && !source.is_trainable();
    intent.operands.emplace_back(label_of(source, i), (frozen ? "frozen " : "") + op::to_text(source));
    counts.push_back(has_own(i));
    if (!frozen) make_part(i);
    // Training shows in a second average. Checks then thin out, so that a long run pays nothing for them.
    const uint64_t averages = source.is_parameter() ? ++averages_[source.id()] : 0;
    is_check_due |= averages > 1 && std::has_single_bit(averages);
  }
  counts.push_back(is_check_due && size() > 1);
  counts.push_back(rows);
  channel_->agree(intent);

  MPI_Allreduce(MPI_IN_PLACE, counts.data(), static_cast<int>(counts.size()), MPI_INT64_T, MPI_SUM,
                channel_->communicator());
  if (counts[gradients.size()] != 0) require_same_parameters(gradients.sources());
  // A frozen parameter takes memory only if some rank watched it, and then they call the roll again.
  bool made_more = false;
  Tensors reached, results;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!counts[i]) continue;
    made_more |= !parts[i].defined();
    if (!parts[i].defined()) make_part(i);
    reached.push_back(parts[i]);
  }
  if (made_more) channel_->agree(intent);
  sum_in_buckets(channel_->communicator(), reached, rows ? static_cast<double>(rows) / counts.back() : 0);
  for (size_t i = 0; i < parts.size(); ++i) {
    results.push_back(counts[i] ? converted(parts[i], gradients.sources()[i].dtype()) : Tensor());
  }
  return {gradients.sources(), results};
}

Tensor World::average(const Tensor& mean, int64_t rows) const {
  return average(Gradients(zeros_like(mean), mean), rows)[0];
}

Tensor World::all_reduce(const Tensor& tensor, Reduce reduce) const {
  const op::Call call("all_reduce", Location{}, tensor);
  constexpr const char* calls[] = {"all_reduce for the sum", "all_reduce for the min", "all_reduce for the max"};
  Tensor result = untracked_copy(tensor, summed_as(tensor.dtype()));
  channel_->agree({calls[static_cast<int>(reduce)], {{"the tensor", op::to_text(tensor)}}});
  if (reduce == Reduce::sum) {
    sum_in_buckets(channel_->communicator(), result);
  } else {
    // MPI's own may drop a NaN, and on some ranks only.
    const Pause pause;
    const Tensors all = all_gather(result);
    result = all[0];
    for (const Tensor& part : all) result = reduce == Reduce::min ? minimum(result, part) : maximum(result, part);
  }
  return converted(result, tensor.dtype());
}

Tensors World::all_gather(const Tensor& tensor) const {
  const op::Call call("all_gather", Location{}, tensor);
  const Tensor own = untracked_copy(tensor, tensor.dtype());
  const int dims = own.rank();
  channel_->agree({"all_gather", {{"the tensor", op::to_text(own.dtype()) + " of rank " + op::to_text(dims)}}});
  std::vector<int64_t> sizes(size() * dims);
  MPI_Allgather(own.shape().data(), dims, MPI_INT64_T, sizes.data(), dims, MPI_INT64_T, channel_->communicator());
  Tensors all;
  for (int root = 0; root < size(); ++root) {
    all.push_back(root == rank() ? own : zeros(Ints(std::span(sizes).subspan(root * dims, dims)), {own.dtype()}));
    broadcast_elements(channel_->communicator(), all[root], root);
  }
  return all;
}

void World::barrier() const {
  const op::Call call("barrier", Location{});
  channel_->agree({"barrier"});
}

}  // namespace topcell::mpi

#include <topcell/creation.h>
#include <topcell/nn/loader.h>
#include <topcell/ops.h>
#include <topcell/random.h>
#include <topcell/scopes.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "nn/limits.h"
#include "nn/workers.h"

namespace topcell {
namespace {

constinit std::atomic<void (*)(int64_t)> before_sharded_seed = nullptr;

}  // namespace

void detail::set_before_sharded_seed(void (*function)(int64_t)) { before_sharded_seed = function; }

void detail::BatchLoop::leave() {
  if (!leads()) return;
  // A position that `set_epoch` or a restored state has set since the latest batch stands.
  if (bookmark == Bookmark{*epoch.data<int64_t>(), *position.data<int64_t>()}) {
    ++epoch.write<int64_t>()[0];
    position.write<int64_t>()[0] = 0;
  }
  epoch = position = Tensor();
}

int64_t detail::row_count(const Tensors& tensors) {
  const op::Call call("Loader", Location{}, tensors);
  for (const Tensor& tensor : tensors) {
    if (tensor.rank() == 0 || tensor.size(0) != tensors[0].size(0)) op::fail("all must have the same number of rows");
  }
  return tensors[0].size(0);
}

Tensor detail::rows_of(const Tensor& tensor, const Ints& rows) {
  const detail::Internal internal;
  return index_select(tensor, 0, topcell::tensor(rows));
}

namespace nn {
namespace {

constexpr int64_t most_workers = 1024;

int64_t longest_of(const Tensors& sequences) {
  if (sequences.empty()) op::fail("needs at least one sequence");
  int64_t longest = 0;
  for (const Tensor& sequence : sequences) longest = std::max(longest, sequence.size(0));
  return longest;
}

/// The shards that one process makes of the same rows belong together, until an index comes again.
void require_one_order(int64_t rows, const Shard& shard, int64_t seed) {
  struct Siblings {
    int64_t seed = 0;
    std::set<int64_t> indices;
  };
  static constinit std::mutex mutex;
  // Never destroyed, since an exit handler may make a loader.
  static auto& by_rows_and_count = *new std::map<std::pair<int64_t, int64_t>, Siblings>;
  const std::lock_guard lock(mutex);
  Siblings& siblings = by_rows_and_count[{rows, shard.count}];
  if (siblings.indices.empty() || siblings.indices.contains(shard.index)) siblings = {seed, {}};
  if (seed != siblings.seed) {
    op::fail("shards {} and {} of {} drew different seeds, so they would repeat and miss rows; give them one .seed",
             *siblings.indices.begin(), shard.index, shard.count);
  }
  siblings.indices.insert(shard.index);
}

/// One that does not shuffle draws nothing, so an evaluation leaves the order of later epochs alone.
int64_t seed_for(int64_t rows, const LoaderOptions& options) {
  if (options.seed || !options.shuffle) return options.seed.value_or(0);
  const bool is_sharded = options.shard.count > 1;
  if (const auto agree = before_sharded_seed.load(); agree && is_sharded) agree(options.shard.count);
  const auto seed = randint(0, INT64_MAX, 1, {.generator = shared_generator()}).item<int64_t>();
  if (is_sharded) require_one_order(rows, options.shard, seed);
  return seed;
}

}  // namespace

Sampler::Sampler(int64_t rows, const LoaderOptions& options)
    : rows_(rows), options_(options), epoch_(scalar(0)), position_(scalar(0)) {
  const op::Call call("Loader", Location{});
  require_at_least(0, rows, "the number of rows");
  require_at_least(1, options.batch_size, "batch_size");
  require_at_least(0, options.workers, "workers");
  if (options.workers > most_workers) op::fail("workers must be at most {}, but is {}", most_workers, options.workers);
  const auto [index, shards] = options.shard;
  if (index < 0 || index >= shards) op::fail("there is no shard {} among {}", index, shards);
  seed_ = scalar(seed_for(rows, options));
}

// The odd multiplier keeps the epochs of neighbouring seeds apart.
uint64_t Sampler::seed_of_epoch(int64_t epoch) const {
  return seed_.item<uint64_t>() + (static_cast<uint64_t>(epoch) + 1) * 0x9e3779b97f4a7c15;
}

/// The batch at `bookmark`, which moves past it.
std::optional<Ints> Sampler::deal(detail::Bookmark& bookmark) {
  const op::Call call("Loader", Location{});
  const int64_t position = bookmark.position;
  if (position < 0 || position > rows_) op::fail("the state's position, {}, is not among {} rows", position, rows_);
  const int64_t count = std::min(options_.batch_size, rows_ - position);
  if (count < (options_.drop_last ? options_.batch_size : 1)) return std::nullopt;
  const uint64_t seed = seed_of_epoch(bookmark.epoch);
  if (options_.shuffle && (!order_.defined() || seed != order_seed_)) {
    const Pause pause;
    order_ = randperm(rows_, {.generator = Generator(seed)});
    order_seed_ = seed;
  }
  const int64_t* order = options_.shuffle ? order_.data<int64_t>() : nullptr;
  const int64_t index = options_.shard.index, shards = options_.shard.count;
  const auto start_of = [&](int64_t shard) {
    return position + count / shards * shard + std::min(shard, count % shards);
  };
  Ints rows;
  for (int64_t i = start_of(index); i < start_of(index + 1); ++i) rows.push_back(order ? order[i] : i);
  bookmark.position += count;
  return rows;
}

std::optional<Ints> Sampler::next() {
  detail::Bookmark bookmark{epoch(), position_.item<int64_t>()};
  std::optional<Ints> rows = deal(bookmark);
  if (rows) {
    position_.write<int64_t>()[0] = bookmark.position;
  } else {
    set_epoch(bookmark.epoch + 1);
  }
  if (const auto loop = outermost_.lock(); loop && loop->leads()) {
    loop->bookmark = bookmark;
    if (!rows) loop->leave();
  }
  return rows;
}

std::shared_ptr<detail::BatchLoop> Sampler::begin_loop() {
  auto loop = std::make_shared<detail::BatchLoop>();
  const auto outer = outermost_.lock();
  if (outer && outer->leads() && outer->is_running) {
    loop->bookmark = detail::Bookmark{epoch(), 0};
    return loop;
  }
  if (outer) outer->leave();
  loop->epoch = epoch_;
  loop->position = position_;
  outermost_ = loop;
  return loop;
}

std::optional<Ints> Sampler::next_in(detail::BatchLoop& loop) {
  return loop.leads() || !loop.bookmark ? next() : deal(*loop.bookmark);
}

uint64_t Sampler::seed_in(const detail::BatchLoop& loop) const {
  return seed_of_epoch(loop.bookmark.value_or(detail::Bookmark{}).epoch);
}

// Looking ahead moves only a copy of the bookmark, so the state is that of a loader without workers.
std::shared_ptr<void> Sampler::take_from_workers(detail::BatchLoop& loop, const Ints& rows,
                                                 const detail::MakeBatch& make) {
  // Each worker has a batch to make while the loop has yet to take its last one.
  const int64_t batches_ahead = 2 * options_.workers;
  std::vector<Ints> wanted{rows};
  detail::Bookmark bookmark = loop.bookmark.value_or(detail::Bookmark{});
  while (std::ssize(wanted) <= batches_ahead) {
    std::optional<Ints> later = deal(bookmark);
    if (!later) break;
    wanted.push_back(std::move(*later));
  }
  if (!loop.workers) loop.workers = std::make_shared<detail::Workers>(options_.workers, make);
  return loop.workers->take(wanted, seed_in(loop));
}

int64_t Sampler::size() const {
  return rows_ / options_.batch_size + (!options_.drop_last && rows_ % options_.batch_size != 0);
}

int64_t Sampler::epoch() const { return epoch_.item<int64_t>(); }

void Sampler::set_epoch(int64_t epoch) {
  epoch_.write<int64_t>()[0] = epoch;
  position_.write<int64_t>()[0] = 0;
}

NamedTensors Sampler::state() const { return {{"seed", seed_}, {"epoch", epoch_}, {"position", position_}}; }

Tensor pad_sequence(const Tensors& sequences, const PadSequenceOptions& options, Location at) {
  const op::Call call("pad_sequence", at, sequences);
  const int64_t longest = longest_of(sequences);
  Tensors padded;
  for (const Tensor& sequence : sequences) {
    Ints shape = sequence.shape();
    shape[0] = longest - shape[0];
    padded.push_back(cat({sequence, full(shape, options.padding_value, {sequence.dtype()})}));
  }
  return stack(padded, options.batch_first ? 0 : 1);
}

Tensor padding_mask(const Tensors& sequences, Location at) {
  const op::Call call("padding_mask", at, sequences);
  const int64_t longest = longest_of(sequences);
  Tensor mask = zeros({sequences.size(), longest}, {boolean});
  const auto flags = mask.write<bool>();
  bool* row = flags.data();
  for (const Tensor& sequence : sequences) {
    std::fill(row + sequence.size(0), row + longest, true);
    row += longest;
  }
  return mask;
}

}  // namespace nn
}  // namespace topcell

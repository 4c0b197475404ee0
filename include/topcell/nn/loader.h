#pragma once

/// \file
/// Batches.

#include <topcell/creation.h>
#include <topcell/state.h>

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <tuple>

namespace topcell::detail {

/// The first size, which all must share.
int64_t row_count(const Tensors& tensors);
Tensor rows_of(const Tensor& tensor, const Ints& rows);

/// A dataset, whatever its type. `name` is empty if it has none.
struct Items {
  std::function<Tensors(int64_t)> item;
  std::function<std::string(int64_t)> name = {};
};

/// Stacks the first tensors of the rows' items, and their second ones, and so on. `seed` is the epoch's.
Tensors collate(const Items& items, const Ints& rows, uint64_t seed);

inline Tensor item_part(const Tensor& tensor) { return tensor; }
inline Tensor item_part(Scalar number) { return scalar(number); }

/// An item's batch: a tensor for a tensor, and an array for a pair, a tuple or an array.
inline Tensor batch_like(const Tensor& item) { return item; }
template <class Item, size_t = std::tuple_size<Item>::value>
auto batch_like(const Item& item) {
  return std::apply([](const auto&... parts) { return std::array{item_part(parts)...}; }, item);
}

template <class Dataset>
using BatchOf = decltype(batch_like(std::declval<const Dataset&>().item(int64_t{})));

template <class Dataset>
Items items_of(Dataset dataset) {
  const auto shared = std::make_shared<const Dataset>(std::move(dataset));
  Items items{[shared](int64_t index) { return Tensors(batch_like(shared->item(index))); }};
  if constexpr (requires { std::string(shared->name(int64_t{})); }) {
    items.name = [shared](int64_t index) { return std::string(shared->name(index)); };
  }
  return items;
}

/// Makes the batch of some rows, whatever its type, in the epoch that has this seed.
using MakeBatch = std::function<std::shared_ptr<void>(const Ints& rows, uint64_t seed)>;
class Workers;

/// A sampler that has one of `shards` parts calls this function before it draws its seed, so that ranks can agree.
void set_before_sharded_seed(void (*function)(int64_t shards));

/// Where a sampler or a loop is.
struct Bookmark {
  int64_t epoch = 0;
  int64_t position = 0;

  bool operator==(const Bookmark&) const = default;
};

/// One loop over a loader. The outermost leads: it moves the loader's state, and ends the epoch when it is left.
/// Any other goes by its own position.
struct BatchLoop {
  BatchLoop() = default;
  BatchLoop(const BatchLoop&) = delete;
  BatchLoop& operator=(const BatchLoop&) = delete;
  ~BatchLoop() { leave(); }

  bool leads() const { return epoch.defined(); }
  void leave();

  Tensor epoch, position;            // the loader's, while this loop leads
  std::optional<Bookmark> bookmark;  // after its latest batch
  bool is_running = false;           // it has asked for its end, as a mere look at the first batch does not
  std::shared_ptr<Workers> workers;  // from its first batch on, if the loader has any
};

}  // namespace topcell::detail

namespace topcell::nn {

/// One of `count` parts of a batch, whose sizes differ by one row at most. It may be empty.
struct Shard {
  int64_t index = 0;  ///< Which part, from 0.
  int64_t count = 1;  ///< How many there are.
};

/// For `Sampler` and `Loader`.
struct LoaderOptions {
  /// The rows of a batch, over all shards.
  int64_t batch_size = 1;
  /// Whether each epoch has an order of its own, which depends on `seed` and the epoch's number alone.
  bool shuffle = false;
  /// Whether a short last batch is left out.
  bool drop_last = false;
  /// For the shuffle. If left out, a loader that shuffles draws one from `shared_generator()` as it is made.
  std::optional<int64_t> seed = {};
  /// The part of each batch that is given. The batches, and the state, are the same for any shard.
  Shard shard = {};
  /// The threads that make a loop's batches ahead of it. With 0, or over tensors, the loop's own thread makes each.
  int64_t workers = 0;
};

/// Has a `size()` and an `item(index)`, which is a tensor, or a pair, tuple or array of tensors and numbers. If it has
/// a `name(index)`, errors give that too. Workers call all of these at once.
template <class T>
concept Dataset = requires(const T& dataset) {
  static_cast<int64_t>(dataset.size());
  typename detail::BatchOf<T>;
};

/// Deals out row numbers in batches, epoch after epoch, and remembers its position.
class Sampler {
 public:
  /// For the row numbers below `rows`.
  explicit Sampler(int64_t rows, const LoaderOptions& options = {});
  ///@{
  /// Takes over the other's position.
  Sampler(Sampler&&) noexcept = default;
  Sampler& operator=(Sampler&&) noexcept = default;
  ///@}

  /// The next batch's rows. At the end of an epoch it gives nothing, once, and moves on to the next.
  std::optional<Ints> next();
  /// The batches in an epoch.
  int64_t size() const;
  /// The epochs that have ended.
  int64_t epoch() const;
  /// Goes to the start of an epoch.
  void set_epoch(int64_t epoch);
  /// `seed`, `epoch`, and `position`, the rows given in this epoch.
  NamedTensors state() const;

 protected:
  /// \private
  std::shared_ptr<detail::BatchLoop> begin_loop();
  /// \private
  std::optional<Ints> next_in(detail::BatchLoop& loop);
  /// \private
  bool has_workers() const { return options_.workers > 0; }
  /// \private Of the epoch that the loop is in.
  uint64_t seed_in(const detail::BatchLoop& loop) const;
  /// \private The batch of `rows`, which are the loop's latest. The workers go on to those that follow.
  std::shared_ptr<void> take_from_workers(detail::BatchLoop& loop, const Ints& rows, const detail::MakeBatch& make);

 private:
  uint64_t seed_of_epoch(int64_t epoch) const;
  std::optional<Ints> deal(detail::Bookmark& bookmark);

  int64_t rows_;
  LoaderOptions options_;
  Tensor seed_, epoch_, position_;
  Tensor order_;
  uint64_t order_seed_ = 0;
  std::weak_ptr<detail::BatchLoop> outermost_;
};

/// A loop over it gives an epoch, and ends that epoch however it is left. After `next()` or a restored state it gives
/// the epoch's rest. A loop inside another gives all of the current epoch, and moves nothing.
template <class Batch>
class Loader : public Sampler {
 public:
  /// Over the rows of tensors: `for (const auto& [x, y] : Loader({images, labels}, {.batch_size = 32}))`.
  template <size_t N>
  explicit Loader(const Tensor (&tensors)[N], const LoaderOptions& options = {})
      : Sampler(detail::row_count(tensors), without_workers(options)) {
    fetch_with([all = std::to_array(tensors)](const Ints& rows, uint64_t /*seed*/) {
      Batch batch;
      for (size_t i = 0; i < N; ++i) batch[i] = detail::rows_of(all[i], rows);
      return batch;
    });
  }
  /// Over a source of your own, where `fetch(rows)` makes a batch of any type.
  Loader(int64_t rows, std::function<Batch(const Ints&)> fetch, const LoaderOptions& options = {})
      : Sampler(rows, options) {
    fetch_with([fetch = std::move(fetch)](const Ints& dealt, uint64_t /*seed*/) -> Batch { return fetch(dealt); });
  }
  /// Over the items of a dataset, which it stacks. What an item draws from the default generator depends only on the
  /// loader's seed, the epoch and the item's index.
  template <Dataset Source>
  explicit Loader(Source dataset, const LoaderOptions& options = {}) : Sampler(dataset.size(), options) {
    fetch_with([items = detail::items_of(std::move(dataset))](const Ints& rows, uint64_t seed) {
      const Tensors parts = detail::collate(items, rows, seed);
      Batch batch;
      if constexpr (std::is_same_v<Batch, Tensor>) {
        batch = parts[0];
      } else {
        for (size_t i = 0; i < batch.size(); ++i) batch[i] = parts[i];
      }
      return batch;
    });
  }

  /// For range-based loops.
  struct Iterator {
    ///@{
    /// As for an input iterator.
    Batch operator*() const { return loader->batch_of(*loop, *rows); }  // NOLINT(bugprone-unchecked-optional-access)
    void operator++() { rows = loader->next_in(*loop); }
    bool operator==(std::default_sentinel_t /*end*/) const {
      loop->is_running = true;
      return !rows;
    }
    ///@}

    Loader* loader;                           ///< \private
    std::shared_ptr<detail::BatchLoop> loop;  ///< \private
    std::optional<Ints> rows;                 ///< \private
  };
  ///@{
  /// For range-based loops; `begin` deals the first batch, and the loop lasts as long as its iterator.
  Iterator begin() {
    const std::shared_ptr<detail::BatchLoop> loop = begin_loop();
    return {this, loop, next_in(*loop)};
  }
  std::default_sentinel_t end() const { return {}; }
  ///@}

 private:
  using Fetch = std::function<Batch(const Ints& rows, uint64_t seed)>;

  // The rows of tensors are quick to gather, and on the loop's own thread a gradient can pass through them.
  static LoaderOptions without_workers(LoaderOptions options) {
    options.workers = 0;
    return options;
  }

  void fetch_with(Fetch fetch) { fetch_ = std::make_shared<const Fetch>(std::move(fetch)); }

  Batch batch_of(detail::BatchLoop& loop, const Ints& rows) {
    // A `fetch` that gives a reference, or nothing, has no batch that could be made ahead.
    if constexpr (std::is_object_v<Batch>) {
      if (has_workers()) {
        const auto make = [fetch = fetch_](const Ints& dealt, uint64_t seed) {
          return std::make_shared<std::remove_const_t<Batch>>((*fetch)(dealt, seed));
        };
        return std::move(*std::static_pointer_cast<Batch>(take_from_workers(loop, rows, make)));
      }
    }
    return (*fetch_)(rows, seed_in(loop));
  }

  std::shared_ptr<const Fetch> fetch_;  // shared with the workers, which may outlive the loader
};

/// A batch of N tensors is an array of N.
template <size_t N>
Loader(const Tensor (&)[N], const LoaderOptions& = {}) -> Loader<std::array<Tensor, N>>;
/// A batch is what `fetch` gives.
template <class Fetch>
Loader(int64_t, Fetch, const LoaderOptions& = {}) -> Loader<std::invoke_result_t<Fetch, const Ints&>>;
/// A batch is a tensor if an item is one, and otherwise an array of tensors.
template <Dataset Source>
Loader(Source, const LoaderOptions& = {}) -> Loader<detail::BatchOf<Source>>;

/// For `pad_sequence`.
struct PadSequenceOptions {
  bool batch_first = false;  ///< Whether the result is [batch, longest time, ...].
  Scalar padding_value = 0;  ///< What the padding holds.
};

/// Stacks tensors of shape [time, ...] as [longest time, batch, ...], with padding after the shorter ones.
Tensor pad_sequence(const Tensors& sequences, const PadSequenceOptions& options = {}, Location at = Location::here());
/// `boolean[batch, longest time]`, true where that is padding: a `key_padding_mask`.
Tensor padding_mask(const Tensors& sequences, Location at = Location::here());

}  // namespace topcell::nn

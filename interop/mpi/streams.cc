#include "interop/mpi/streams.h"

#include <topcell/nn/loader.h>
#include <topcell/random.h>

#include <algorithm>
#include <mutex>
#include <thread>

#include "interop/mpi/transfers.h"

namespace topcell::mpi {
namespace {

struct OpenWorld {
  Channel* channel;
  std::thread::id thread;
};

constinit std::mutex open_worlds_mutex;

// Never destroyed, since a `World` may be a global.
std::vector<OpenWorld>& open_worlds() {
  static auto& worlds = *new std::vector<OpenWorld>;
  return worlds;
}

void draw_as_in_largest_world() {
  const auto size_of_world = [](const OpenWorld& world) { return world.channel->size(); };
  const auto largest = std::ranges::max_element(open_worlds(), {}, size_of_world);
  detail::set_rank(largest == open_worlds().end() ? 0 : largest->channel->rank());
}

void share_generator(Channel& channel, const char* call) {
  if (channel.size() == 1) return;
  const Tensor state = shared_generator().get_state();
  channel.agree({call});
  broadcast_elements(channel.communicator(), state, 0);
  shared_generator().set_state(state);
}

/// The latest that this thread opened with so many ranks, or null.
Channel* channel_of_size(int64_t size) {
  const std::lock_guard lock(open_worlds_mutex);
  Channel* latest = nullptr;
  for (const auto& [channel, thread] : open_worlds()) {
    if (channel->size() == size && thread == std::this_thread::get_id()) latest = channel;
  }
  return latest;
}

// Ranks may have been seeded apart, or one may have made more loaders. Their parts would then overlap and miss rows.
void agree_on_next_seed(int64_t shards) {
  if (Channel* channel = channel_of_size(shards)) share_generator(*channel, "Loader with a shard and no seed");
}

}  // namespace

RankStreams::RankStreams(Channel& channel) : channel_(channel) {
  share_generator(channel, "World");
  detail::set_before_sharded_seed(agree_on_next_seed);
  const std::lock_guard lock(open_worlds_mutex);
  open_worlds().push_back({&channel, std::this_thread::get_id()});
  draw_as_in_largest_world();
}

RankStreams::~RankStreams() {
  const std::lock_guard lock(open_worlds_mutex);
  std::erase_if(open_worlds(), [&](const OpenWorld& world) { return world.channel == &channel_; });
  draw_as_in_largest_world();
}

}  // namespace topcell::mpi

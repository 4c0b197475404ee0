#pragma once

// Keeps the ranks' default generators apart, and their shared generators together.

#include "interop/mpi/channel.h"

namespace topcell::mpi {

/// Lives as long as a `World`. The process draws as the rank that it has in the largest open one.
class RankStreams {
 public:
  /// Every rank of the channel takes rank 0's shared generator.
  explicit RankStreams(Channel& channel);
  RankStreams(const RankStreams&) = delete;
  RankStreams& operator=(const RankStreams&) = delete;
  ~RankStreams();

 private:
  Channel& channel_;
};

}  // namespace topcell::mpi

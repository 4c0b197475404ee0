#pragma once

#include <topcell/random.h>

namespace topcell::detail {

/// For a scope, this thread's two generators are new ones, whose numbers depend on `seed` and `branch` alone: not on
/// the thread or the rank. Every other stream stays where it was, that of the threads' seeds too.
class BorrowedStreams {
 public:
  BorrowedStreams(uint64_t seed, uint64_t branch);
  BorrowedStreams(const BorrowedStreams&) = delete;
  BorrowedStreams& operator=(const BorrowedStreams&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): the constructor has made all that the swap needs
  ~BorrowedStreams() { swap_with_thread(); }

 private:
  void swap_with_thread();

  Generator own_, shared_;
};

}  // namespace topcell::detail

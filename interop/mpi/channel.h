#pragma once

#include <mpi.h>
#include <unistd.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <vector>

namespace topcell::mpi {

/// What a rank is about to do.
struct Intent {
  std::string call;
  /// The name and the type of each tensor.
  std::vector<std::pair<std::string, std::string>> operands = {};
};

/// A private communicator on which no rank waits in vain. Each call begins with a roll call, the same small all-reduce
/// whatever the call, and so does leaving. Ranks that disagree find out there, before they wait for different things.
class Channel {
 public:
  explicit Channel(MPI_Comm communicator);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  /// Returns if every rank has this intent. Otherwise it throws on each, and says what differs.
  void agree(const Intent& intent);

  MPI_Comm communicator() const { return communicator_; }
  int rank() const { return rank_; }
  int size() const { return size_; }

 private:
  /// Each entry is reduced to its maximum.
  struct RollCall {
    int64_t digest = 0;
    int64_t inverted_digest = 0;
    int64_t left = -1;    // a rank that is leaving
    int64_t failed = -1;  // and one that does so by an exception
  };

  MPI_Request start(RollCall& roll) const;
  std::vector<Intent> all_intents(const std::string& own) const;

  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  int exceptions_at_start_ = std::uncaught_exceptions();
  pid_t process_ = getpid();  // a forked child is no rank
  std::string closed_because_;
  std::unique_ptr<RollCall> farewell_ = std::make_unique<RollCall>();  // made early, since leaving cannot fail
};

/// `MPI_COMM_WORLD`. If MPI has not been started, this starts it, and ends it when the process exits.
MPI_Comm whole_job();

}  // namespace topcell::mpi

#include "interop/mpi/channel.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <topcell/op/call.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <numeric>
#include <thread>

namespace topcell::mpi {
namespace {

using namespace std::chrono_literals;

// How long a rank that fails waits for the others to hear of it, before it goes on to end the job.
constexpr auto longest_farewell = 3s;

// Those on which another rank may yet wait for this one.
constinit std::atomic<int> open_channels = 0;

// The one that started MPI. Its forked children inherit the exit handler.
constinit pid_t starter = 0;

bool is_finalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

void end_mpi(int status, void* /*unused*/) {
  if (getpid() != starter || is_finalized()) return;
  if (open_channels != 0) {
    std::fputs("topcell: this rank is exiting while others may wait for it, so it ends the job\n", stderr);
    std::fflush(nullptr);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  }
  // Finalizing waits for the others. That lets them print their own errors, but they may never come.
  if (status != 0) alarm(longest_farewell.count());
  MPI_Finalize();
}

/// Each text ends with a zero byte.
std::string encoded(const Intent& intent) {
  std::string text = intent.call + '\0';
  for (const auto& [name, type] : intent.operands) text.append(name.c_str()).append(1, '\0').append(type) += '\0';
  return text;
}

Intent decoded(const char* next, const char* end) {
  const auto take = [&] {
    std::string text = next;
    next += text.size() + 1;
    return text;
  };
  Intent intent{take()};
  while (next != end) intent.operands.push_back({take(), take()});
  return intent;
}

std::string difference(const Intent& first, const Intent& other) {
  if (other.call != first.call) return fmt::format("it calls {}, not {}", other.call, first.call);
  std::multimap<std::string, std::string> unmatched(first.operands.begin(), first.operands.end());
  std::vector<std::string> faults;
  for (const auto& [name, type] : other.operands) {
    if (!unmatched.contains(name)) {
      faults.push_back(name + " is extra");
    } else if (const auto entry = unmatched.extract(unmatched.lower_bound(name)); entry.mapped() != type) {
      faults.push_back(fmt::format("{} is {}, not {}", name, type, entry.mapped()));
    }
  }
  for (const auto& entry : unmatched) faults.push_back(entry.first + " is missing");
  return faults.empty() ? "its tensors are in another order" : fmt::format("{}", fmt::join(faults, "; "));
}

}  // namespace

MPI_Comm whole_job() {
  int started = 0;
  MPI_Initialized(&started);
  if (!started) {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    starter = getpid();
    on_exit(end_mpi, nullptr);
  }
  return MPI_COMM_WORLD;
}

Channel::Channel(MPI_Comm communicator) {
  const op::Call call("World", Location{});
  int started = 0;
  MPI_Initialized(&started);
  if (!started || is_finalized()) op::fail("MPI {}", started ? "has been finalized" : "has not been started");
  if (communicator == MPI_COMM_NULL) op::fail("the communicator is null");
  MPI_Comm_dup(communicator, &communicator_);
  MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_rank(communicator_, &rank_);
  MPI_Comm_size(communicator_, &size_);
  open_channels += size_ > 1;
}

Channel::~Channel() {
  if (getpid() != process_ || is_finalized()) return;
  if (closed_because_.empty()) {
    const bool failing = std::uncaught_exceptions() > exceptions_at_start_;
    *farewell_ = {.left = rank_, .failed = failing ? rank_ : -1};
    MPI_Request request = start(*farewell_);
    const auto deadline = std::chrono::steady_clock::now() + longest_farewell;
    for (int heard = 0; MPI_Test(&request, &heard, MPI_STATUS_IGNORE), !heard; std::this_thread::sleep_for(1ms)) {
      if (!failing || std::chrono::steady_clock::now() < deadline) continue;
      std::ignore = farewell_.release();  // MPI may still write to it
      return;
    }
  }
  MPI_Comm_free(&communicator_);
  open_channels -= size_ > 1;
}

MPI_Request Channel::start(RollCall& roll) const {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(MPI_IN_PLACE, &roll, sizeof(roll) / sizeof(int64_t), MPI_INT64_T, MPI_MAX, communicator_, &request);
  return request;
}

void Channel::agree(const Intent& intent) {
  if (getpid() != process_) op::fail("a forked child is no rank, and cannot use its parent's world");
  if (is_finalized()) op::fail("MPI has been finalized");
  if (!closed_because_.empty()) op::fail("{}", closed_because_);
  const std::string text = encoded(intent);
  const auto digest = static_cast<int64_t>(std::hash<std::string>()(text));
  RollCall roll{digest, ~digest};
  MPI_Request request = start(roll);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (roll.left >= 0) {
    closed_because_ = roll.failed >= 0
                          ? fmt::format("rank {} has left because of an exception", roll.failed)
                          : fmt::format("rank {} has left; every rank must make the same calls", roll.left);
    op::fail("{}", closed_because_);
  }
  if (roll.digest == ~roll.inverted_digest) return;  // the largest is the least

  const std::vector<Intent> all = all_intents(text);
  const auto odd = std::ranges::find_if(all, [&](const Intent& other) { return encoded(other) != encoded(all[0]); });
  if (odd != all.end()) op::fail("rank {} differs from rank 0: {}", odd - all.begin(), difference(all[0], *odd));
}

std::vector<Intent> Channel::all_intents(const std::string& own) const {
  const auto length = static_cast<int>(own.size());
  std::vector<int> lengths(size_), starts(size_ + 1);
  MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, communicator_);
  std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
  std::string texts(starts.back(), '\0');
  MPI_Allgatherv(own.data(), length, MPI_CHAR, texts.data(), lengths.data(), starts.data(), MPI_CHAR, communicator_);
  std::vector<Intent> intents(size_);
  for (int rank = 0; rank < size_; ++rank) intents[rank] = decoded(&texts[starts[rank]], &texts[starts[rank + 1]]);
  return intents;
}

}  // namespace topcell::mpi

#pragma once

#include <topcell/dtype.h>
#include <topcell/nn/loader.h>

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

namespace topcell::detail {

/// The threads that make one loop's batches ahead of it. They end with this object, after the batches they have begun.
class Workers {
 public:
  Workers(int64_t count, MakeBatch make);
  ~Workers();

  /// Waits for the batch of the first of `wanted`, and gives it or throws its error. The others are made meanwhile.
  /// Whatever else was wanted earlier is dropped, so a loop may jump to any place.
  std::shared_ptr<void> take(const std::vector<Ints>& wanted, uint64_t seed);

 private:
  struct Job {
    Ints rows;
    uint64_t seed = 0;
    DType dtype = default_dtype();  // of the thread that asks for it
    bool is_begun = false;
    bool is_done = false;
    std::shared_ptr<void> batch = {};
    std::exception_ptr error = {};
  };

  void work(const std::stop_token& stop);
  std::shared_ptr<Job> wait_for_job(const std::stop_token& stop);

  MakeBatch make_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<std::shared_ptr<Job>> jobs_;
  // Last, so that they end before the rest goes.
  std::vector<std::jthread> threads_;
};

}  // namespace topcell::detail

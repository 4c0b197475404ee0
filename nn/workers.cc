#include "nn/workers.h"

#include <topcell/detail/borrowed_streams.h>
#include <topcell/scopes.h>

#include <algorithm>

namespace topcell::detail {

Workers::Workers(int64_t count, MakeBatch make) : make_(std::move(make)) {
  for (int64_t i = 0; i < count; ++i) threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

// All are told at once, so that none begins a batch while another is being joined.
Workers::~Workers() {
  for (std::jthread& thread : threads_) thread.request_stop();
}

std::shared_ptr<void> Workers::take(const std::vector<Ints>& wanted, uint64_t seed) {
  std::unique_lock lock(mutex_);
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (i < jobs_.size() && jobs_[i]->rows == wanted[i] && jobs_[i]->seed == seed && jobs_[i]->dtype == default_dtype())
      continue;
    jobs_.resize(i);
    jobs_.push_back(std::make_shared<Job>(Job{wanted[i], seed}));
  }
  changed_.notify_all();
  changed_.wait(lock, [&] { return jobs_.front()->is_done; });

  const Job job = std::move(*jobs_.front());
  jobs_.erase(jobs_.begin());
  if (job.error) std::rethrow_exception(job.error);
  return job.batch;
}

/// Gives null once the thread is to stop.
std::shared_ptr<Workers::Job> Workers::wait_for_job(const std::stop_token& stop) {
  const auto first_waiting = [&] { return std::ranges::find(jobs_, false, &Job::is_begun); };
  std::unique_lock lock(mutex_);
  changed_.wait(lock, stop, [&] { return first_waiting() != jobs_.end(); });
  if (stop.stop_requested()) return nullptr;
  const std::shared_ptr<Job> job = *first_waiting();
  job->is_begun = true;
  return job;
}

void Workers::work(const std::stop_token& stop) {
  while (const std::shared_ptr<Job> job = wait_for_job(stop)) {
    try {
      const BorrowedStreams streams(job->seed, job->rows.empty() ? 0 : job->rows[0]);
      const DefaultDType as_in_the_loop(job->dtype);
      job->batch = make_(job->rows, job->seed);
    } catch (...) {
      job->error = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    job->is_done = true;
    changed_.notify_all();
  }
}

}  // namespace topcell::detail

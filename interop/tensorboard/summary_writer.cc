#include <topcell/cell.h>
#include <topcell/op/call.h>
#include <topcell/summary.h>

#include <cmath>
#include <map>
#include <mutex>
#include <set>
#include <sstream>

#include "interop/tensorboard/event_file.h"
#include "interop/tensorboard/values.h"
#include "runtime/host/summary_sink.h"

namespace topcell {

class SummaryWriter::State {
 public:
  explicit State(const std::string& folder) : file_(folder) { sink_.choose(); }

  const std::string& path() const { return file_.path(); }

  void set_step(int64_t step) {
    if (!has_started_) start_at(step);
    step_ = step;
    sink_.choose();
  }

  void log(const CellStats& stats, const Explanation& explanation) {
    const std::lock_guard lock(mutex_);
    add_scalar(stats.name + "/recorded", stats.recorded);
    add_scalar(stats.name + "/rebuilt", stats.rebuilt);
    add_scalar(stats.name + "/reused", stats.reused);
    add_scalar(stats.name + "/interpreted", stats.interpreted);

    const int64_t last = explanation.misses.empty() ? 0 : explanation.misses.back().step;
    int64_t& logged = last_logged_miss_[stats.name];
    if (last < logged) logged = 0;  // the cell was cleared
    if (last == logged) return;
    std::ostringstream reasons;
    reasons.imbue(std::locale::classic());
    for (const Miss& miss : explanation.misses) {
      if (miss.step > logged) reasons << miss << '\n';
    }
    file_.add(step_, stats.name + "/misses", tensorboard::text_value(reasons.view()));
    logged = last;
  }

 private:
  /// A run that resumes from a checkpoint writes the steps since then again, and they take the place of the old ones.
  void start_at(int64_t step) {
    const std::lock_guard lock(mutex_);
    if (!has_started_) file_.start_at(step);
    has_started_ = true;
  }

  void write(SummaryKind kind, std::string_view tag, const Tensor& value) {
    const std::lock_guard lock(mutex_);
    switch (kind) {
      case SummaryKind::scalar: return add_scalar(tag, value.item<double>());
      case SummaryKind::tensor: return file_.add(step_, tag, tensorboard::tensor_value(value));
      case SummaryKind::histogram: return add_histogram(std::string(tag), value.to_vector<double>());
      case SummaryKind::image:
        if (value.numel() != 0) file_.add(step_, tag, tensorboard::image_value(value));
    }
  }

  void add_scalar(std::string_view tag, double number) { file_.add(step_, tag, tensorboard::scalar_value(number)); }

  void add_histogram(const std::string& tag, std::vector<double> numbers) {
    const auto count_apart = [&](const std::string& name, size_t count) {
      if (count != 0) counters_.insert(name);
      if (counters_.contains(name)) add_scalar(name, count);
    };
    count_apart(tag + "/nan", std::erase_if(numbers, [](double number) { return std::isnan(number); }));
    count_apart(tag + "/+inf", std::erase(numbers, HUGE_VAL));
    count_apart(tag + "/-inf", std::erase(numbers, -HUGE_VAL));
    file_.add(step_, tag, tensorboard::histogram_value(numbers));
  }

  std::mutex mutex_;
  tensorboard::EventFile file_;
  std::atomic<int64_t> step_ = 0;
  std::atomic<bool> has_started_ = false;
  std::set<std::string> counters_;                   // those that were ever above 0, and so have a chart
  std::map<std::string, int64_t> last_logged_miss_;  // its step, by the cell's name
  // Last, so that it closes before the rest goes.
  SummarySink sink_{std::bind_front(&State::write, this)};
};

SummaryWriter::SummaryWriter(const std::string& folder) {
  const op::Call call("SummaryWriter", Location{}, folder);
  state_ = std::make_unique<State>(folder);
}

SummaryWriter::SummaryWriter(SummaryWriter&&) noexcept = default;
SummaryWriter& SummaryWriter::operator=(SummaryWriter&&) & noexcept = default;
SummaryWriter::~SummaryWriter() = default;

SummaryWriter::State& SummaryWriter::state() const {
  if (!state_) throw Error("this SummaryWriter was moved from");
  return *state_;
}

void SummaryWriter::set_step(int64_t step) {
  const op::Call call("set_step", Location{}, step);
  state().set_step(step);
}

void SummaryWriter::log(const Cell& cell) {
  const op::Call call("log", Location{}, cell.name());
  state().log(cell.stats(), cell.explain());
}

const std::string& SummaryWriter::path() const { return state().path(); }

}  // namespace topcell

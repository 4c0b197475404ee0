#include "runtime/host/summary_sink.h"

#include <mutex>

namespace topcell {
namespace {

constinit std::mutex sinks_mutex;
constinit SummarySink* latest_sink = nullptr;

}  // namespace

SummarySink::~SummarySink() {
  const std::lock_guard lock(sinks_mutex);
  unlink();
}

void SummarySink::unlink() {
  SummarySink** link = &latest_sink;
  while (*link && *link != this) link = &(*link)->earlier_;
  if (*link) *link = earlier_;
}

void SummarySink::choose() {
  const std::lock_guard lock(sinks_mutex);
  unlink();
  chooser_ = std::this_thread::get_id();
  earlier_ = std::exchange(latest_sink, this);
}

void SummarySink::send(SummaryKind kind, std::string_view tag, const Tensor& value) {
  const std::lock_guard lock(sinks_mutex);
  const SummarySink* own = latest_sink;
  while (own && own->chooser_ != std::this_thread::get_id()) own = own->earlier_;
  if (const SummarySink* sink = own ? own : latest_sink) sink->write_(kind, tag, value);
}

}  // namespace topcell

#pragma once

#include <topcell/tensor.h>

#include <functional>
#include <thread>

namespace topcell {

enum class SummaryKind : uint8_t { scalar, tensor, image, histogram };

/// Where summary ops send their values. Each goes to the sink that its thread chose last, or else to the latest chosen.
class SummarySink {
 public:
  /// It runs no op, and is never called by two threads at once.
  using Write = std::function<void(SummaryKind kind, std::string_view tag, const Tensor& value)>;

  explicit SummarySink(Write write) : write_(std::move(write)) {}
  SummarySink(const SummarySink&) = delete;
  SummarySink& operator=(const SummarySink&) = delete;
  ~SummarySink();

  void choose();
  static void send(SummaryKind kind, std::string_view tag, const Tensor& value);

 private:
  void unlink();

  Write write_;
  std::thread::id chooser_;
  SummarySink* earlier_ = nullptr;
};

}  // namespace topcell

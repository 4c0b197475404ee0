#pragma once

#include <cstdio>
#include <memory>
#include <optional>

#include "interop/tensorboard/message.h"

namespace topcell::tensorboard {

/// A new file of `Event` records. After a write that failed, it ends with the last whole one.
class EventFile {
 public:
  explicit EventFile(const std::string& folder);

  /// Tells TensorBoard to forget what the folder's earlier files have from `step` on.
  void start_at(int64_t step);
  /// Adds a `Summary.Value`, which has no tag yet.
  void add(int64_t step, std::string_view tag, Message value);
  const std::string& path() const { return path_; }

 private:
  void append(const Message& event);

  std::string path_;
  std::optional<int64_t> latest_step_;  // of the summaries in this file
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  size_t size_ = 0;
};

}  // namespace topcell::tensorboard

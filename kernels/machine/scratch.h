#pragma once

#include <cstdint>

namespace topcell::kernels {

/// Uninitialised memory for a scope, aligned to 64 bytes. The thread keeps it for its next `Scratch` at the same depth
/// of nesting, so a warm kernel allocates nothing. Other threads may use the memory meanwhile.
class Scratch {
 public:
  explicit Scratch(int64_t bytes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  template <class T>
  T* as() const {
    return static_cast<T*>(data_);
  }

 private:
  void* data_;
};

}  // namespace topcell::kernels

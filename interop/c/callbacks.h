#pragma once

// Calls into the host, and the state of a thread that they must not disturb.

#include <topcell/detail/c_boundary.h>

namespace topcell::detail::c {

/// Releases the host's context when the last copy goes, or at once if it throws.
using Context = std::shared_ptr<void>;
Context own(void* context, topcell_release_function release);

/// Surrounds a call into the host, which can neither end a pause from outside nor leave one of its own behind. The
/// location that it sets ends with it too.
class CallbackScope {
 public:
  CallbackScope();
  CallbackScope(const CallbackScope&) = delete;
  CallbackScope& operator=(const CallbackScope&) = delete;
  ~CallbackScope();

 private:
  struct OpenPause* outer_;
  Location location_;
};

/// Runs `callback` in such a scope, and throws unless it gives TOPCELL_OK.
void call_back(const std::function<topcell_status()>& callback);

/// The handles of tensors that outlive them.
PoolVector<topcell_tensor*> lend_all(const Tensors& tensors);

}  // namespace topcell::detail::c

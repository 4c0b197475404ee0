#include "interop/c/callbacks.h"

#include <topcell/scopes.h>

#include <cstring>
#include <mutex>
#include <set>

namespace topcell::detail::c {

struct OpenPause {
  OpenPause* outer;
  Pause pause = Pause();
};

namespace {

constinit thread_local OpenPause* latest_pause = nullptr;
constinit thread_local Location hosts_line{nullptr, 0};  // all zeros, so that it needs no relocation

void end_pause() { delete std::exchange(latest_pause, latest_pause->outer); }

/// A tape keeps only a pointer to a file's name, so there is one copy of each, which is never freed.
const char* lasting_copy(std::string_view file) {
  static std::mutex mutex;
  static auto* const files = new std::set<std::string, std::less<>>;
  const std::lock_guard lock(mutex);
  const auto found = files->find(file);
  return (found != files->end() ? found : files->emplace(file).first)->c_str();
}

/// A host in C++ may throw where others give a status.
topcell_status status_of(const std::function<topcell_status()>& callback) {
  try {
    return callback();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw Failure{TOPCELL_ERROR, std::string("a callback threw an exception: ") + error.what(), TOPCELL_ERROR_CALLBACK};
  }
}

}  // namespace

Location host_location() noexcept { return {hosts_line.file ? hosts_line.file : "", hosts_line.line}; }

Context own(void* context, topcell_release_function release) {
  return {context, release ? release : +[](void*) {}};
}

CallbackScope::CallbackScope() : outer_(std::exchange(latest_pause, nullptr)), location_(hosts_line) {}

CallbackScope::~CallbackScope() {
  while (latest_pause) end_pause();
  latest_pause = outer_;
  hosts_line = location_;
}

void call_back(const std::function<topcell_status()>& callback) {
  topcell_fail(nullptr);  // so that an earlier message is not taken for the callback's
  const CallbackScope scope;
  if (const topcell_status status = status_of(callback); status != TOPCELL_OK) {
    const std::string reason = topcell_last_error();
    throw Failure{TOPCELL_CALLBACK_FAILED,
                  "a callback failed" + (reason.empty() ? " with status " + op::to_text(status) : ": " + reason),
                  TOPCELL_ERROR_CALLBACK};
  }
  if (latest_pause) reject("a callback paused and did not resume");
}

PoolVector<topcell_tensor*> lend_all(const Tensors& tensors) {
  PoolVector<topcell_tensor*> handles;
  handles.reserve(tensors.size());
  for (const Tensor& tensor : tensors) handles.push_back(lend(tensor));
  return handles;
}

}  // namespace topcell::detail::c

using namespace topcell;
using namespace topcell::detail::c;

topcell_status topcell_set_location(const char* file, int line) {
  return guarded([&] {
    if (!file) {
      hosts_line = {nullptr, 0};
    } else {
      hosts_line = {hosts_line.file && std::strcmp(file, hosts_line.file) == 0 ? hosts_line.file : lasting_copy(file),
                    line};
    }
  });
}

topcell_status topcell_pause() {
  return guarded([] { latest_pause = new OpenPause{latest_pause}; });
}

topcell_status topcell_resume() {
  return guarded([] {
    if (!latest_pause) reject("there is no topcell_pause to end, on this thread and within this callback");
    end_pause();
  });
}

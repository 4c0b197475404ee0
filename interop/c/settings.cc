#include <topcell/log.h>
#include <topcell/machine.h>
#include <topcell/memory.h>
#include <topcell/version.h>

#include "interop/c/callbacks.h"

using namespace topcell;
using namespace topcell::detail::c;

const char* topcell_version() { return TOPCELL_VERSION; }

topcell_status topcell_thread_count(int* result) {
  return guarded([&] { *checked(result, "result") = thread_count(); });
}

topcell_status topcell_set_thread_count(int count) {
  return guarded([&] { set_thread_count(count); });
}

topcell_status topcell_pool_bytes(int64_t* result) {
  return guarded([&] { *checked(result, "result") = pool_bytes(); });
}

topcell_status topcell_release_pool() { return guarded(release_pool); }

topcell_status topcell_set_pool_limit(int64_t bytes) {
  return guarded([&] { set_pool_limit(bytes); });
}

topcell_status topcell_set_allocator(topcell_allocate_function allocate, topcell_deallocate_function deallocate,
                                     void* context) {
  return guarded([&] { set_allocator({allocate, deallocate, context}); });
}

topcell_status topcell_set_log_sink(topcell_log_function sink, void* context, topcell_release_function release) {
  return guarded([&] {
    const auto pass_on = [sink, owned = own(context, release)](std::string_view line) {
      const CallbackScope scope;
      sink(owned.get(), std::string(line).c_str());
    };
    set_log_sink(sink ? pass_on : LogSink());
  });
}

/// \file
/// The process's threads, memory and log for C. This is a part of `topcell/c.h`.

#ifndef TOPCELL_C_SETTINGS_H
#define TOPCELL_C_SETTINGS_H

#include <stddef.h>
#include <topcell/c/errors.h>

#ifdef __cplusplus
extern "C" {
#endif

/// The threads that one op may use.
topcell_status topcell_thread_count(int* result);
/// Sets that number. Call it while no op runs.
topcell_status topcell_set_thread_count(int count);
/// The bytes that the pool has taken from the system, whether in use or idle.
topcell_status topcell_pool_bytes(int64_t* result);
/// Hands back the idle bytes.
topcell_status topcell_release_pool(void);
/// Caps those bytes; INT64_MAX is no cap. A call that needs more fails.
topcell_status topcell_set_pool_limit(int64_t bytes);

/// Gives a block that is aligned to 64 bytes, or null.
typedef void* (*topcell_allocate_function)(void* context, size_t bytes);
/// Takes a block back, with the `bytes` that were asked for.
typedef void (*topcell_deallocate_function)(void* context, void* block, size_t bytes);
/// The pool takes its new blocks from these; if both are null, from the system. Any thread may call them until the last
/// block has come back, and they must not call the library.
topcell_status topcell_set_allocator(topcell_allocate_function allocate, topcell_deallocate_function deallocate,
                                     void* context);

/// Gets one line, without its newline.
typedef void (*topcell_log_function)(void* context, const char* line);
/// Sends the log, which is silent unless TOPCELL_LOG is set, to `sink`; null means standard error.
topcell_status topcell_set_log_sink(topcell_log_function sink, void* context, topcell_release_function release);

#ifdef __cplusplus
}
#endif

#endif

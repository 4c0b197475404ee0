/// \file
/// Statuses, errors and texts for C. This is a part of `topcell/c.h`.

#ifndef TOPCELL_C_ERRORS_H
#define TOPCELL_C_ERRORS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// TOPCELL_OK, or why a function failed.
typedef int32_t topcell_status;
/// The statuses.
enum {
  TOPCELL_OK = 0,
  TOPCELL_ERROR = 1,             ///< The library refused, as for shapes that do not fit; or memory ran out.
  TOPCELL_INVALID_ARGUMENT = 2,  ///< A null pointer, an unknown constant or name, or a call out of turn.
  TOPCELL_WRONG_COUNT = 3,       ///< The results do not fit the room that was given for them.
  TOPCELL_CALLBACK_FAILED = 4    ///< A callback gave a status other than TOPCELL_OK.
};

/// Why this thread's call has just failed. It is never null, and lasts until the thread's next call.
const char* topcell_last_error(void);
/// Sets that message, and gives TOPCELL_CALLBACK_FAILED for a callback to return.
topcell_status topcell_fail(const char* message);

/// What was wrong with a call.
typedef int32_t topcell_error_kind;
/// The kinds of error.
enum {
  TOPCELL_ERROR_VALUE = 0,  ///< A number, a name or a state that the call cannot take, and whatever has no other kind.
  TOPCELL_ERROR_SHAPE = 1,  ///< Sizes or ranks that do not fit.
  TOPCELL_ERROR_DTYPE = 2,  ///< A tensor's element type.
  TOPCELL_ERROR_INDEX = 3,  ///< A position or a dimension that is out of range.
  TOPCELL_ERROR_FILE = 4,   ///< A file that is missing, malformed or cannot be written.
  TOPCELL_ERROR_ARGUMENT = 5,  ///< An argument that is null, missing, unknown or of the wrong kind.
  TOPCELL_ERROR_MEMORY = 6,    ///< Memory ran out.
  TOPCELL_ERROR_CALLBACK = 7   ///< A callback failed.
};
/// The kind of the error that topcell_last_error describes.
topcell_error_kind topcell_last_error_kind(void);
/// Says which line of your user's program makes this thread's calls from now on, for errors and misses to name. A null
/// `file` ends that. A callback starts with its caller's line, and what it sets ends with it.
topcell_status topcell_set_location(const char* file, int line);

/// Frees a text that was given as a result.
void topcell_text_release(char* text);
/// Such as "0.1.0".
const char* topcell_version(void);

/// Tells you that the library has let go of `context`.
typedef void (*topcell_release_function)(void* context);

#ifdef __cplusplus
}
#endif

#endif

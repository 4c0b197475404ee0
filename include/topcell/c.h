/// \file
/// Topcell for C99, and for any language that can call C. docs/c-api.md is its manual.
///
/// - A function gives TOPCELL_OK, or else another status, leaves its results as they were and sets this thread's
///   message. Results come last.
/// - Whatever you are given through a result is yours to release. Arguments are only borrowed, and an array or a text
///   need not outlive the call.
/// - A null pointer is an error, unless a comment allows it or it is an array of no entries. Releasing null does
///   nothing.
/// - Where a function takes a `context` and a `release`, it calls `release(context)` once, when it has no more use for
///   the context: also if it fails, and on whichever thread lets go last. Both may be null.
/// - Tensors whose number you cannot know come as a topcell_list, and records come as a JSON text.
/// - No struct changes its layout, nor any constant its value. A later release adds functions, options and constants.
///
/// The other headers in `topcell/c/` add functions and their derivatives, files and ONNX.

#ifndef TOPCELL_C_H
#define TOPCELL_C_H

#include <topcell/c/arguments.h>
#include <topcell/c/cells.h>
#include <topcell/c/errors.h>
#include <topcell/c/ops.h>
#include <topcell/c/optimizers.h>
#include <topcell/c/profiles.h>
#include <topcell/c/settings.h>
#include <topcell/c/tapes.h>
#include <topcell/c/tensors.h>

#endif

/// \file
/// Tapes and their gradients for C. This is a part of `topcell/c.h`.

#ifndef TOPCELL_C_TAPES_H
#define TOPCELL_C_TAPES_H

#include <topcell/c/cells.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Tapes ---- */

/// A recording of one thread's ops.
typedef struct topcell_tape topcell_tape;

/// Flags of topcell_tape_gradient.
enum {
  TOPCELL_GRADIENT_KEEP = 1,            ///< Goes on recording, and allows another gradient.
  TOPCELL_GRADIENT_DIFFERENTIABLE = 2,  ///< Also records this gradient, so that it can be differentiated.
  TOPCELL_GRADIENT_ZEROS = 4,           ///< Gives zeros instead of null.
  TOPCELL_GRADIENT_ALLOW_UNREACHED = 8  ///< Does not fail if `wrt` has parameters and nothing in it is reached.
};

/// Starts to record this thread's ops, as one step of `cell`. With a null cell, gradients are interpreted.
topcell_status topcell_tape_open(topcell_cell* cell, topcell_tensor* const* arguments, size_t count,
                                 topcell_tape** result);
/// While a tape records, only its own thread may use it. If another releases it, its own thread frees it later.
void topcell_tape_release(topcell_tape* tape);

/// Tracks floating tensors, which no op may have used on this tape yet. Trainable parameters need no watching.
topcell_status topcell_tape_watch(topcell_tape* tape, topcell_tensor* const* tensors, size_t count);
/// Whether a gradient can flow from `tensor`.
topcell_status topcell_tape_tracks(topcell_tape* tape, topcell_tensor* tensor, bool* result);
/// The gradient of the sum of `outputs`, each weighted by its seed, by each of `wrt`. Ends the recording. An output of
/// one element needs no seed: `seeds`, or its entry, may be null. The gradient of what was not reached is null.
topcell_status topcell_tape_gradient(topcell_tape* tape, topcell_tensor* const* outputs, topcell_tensor* const* seeds,
                                     size_t output_count, topcell_tensor* const* wrt, size_t wrt_count, uint32_t flags,
                                     topcell_tensor** gradients);
/// The gradients of some tensors. That of an embedding's weight is held as rows until it is read.
typedef struct topcell_gradients topcell_gradients;
/// As topcell_tape_gradient, but gives the gradients as one object, for topcell_optimizer_apply. Of the flags,
/// TOPCELL_GRADIENT_ZEROS has no effect.
topcell_status topcell_tape_gradients(topcell_tape* tape, topcell_tensor* const* outputs, topcell_tensor* const* seeds,
                                      size_t output_count, topcell_tensor* const* wrt, size_t wrt_count, uint32_t flags,
                                      topcell_gradients** result);
/// Ends the recording early; the gradient may be taken later, on any thread.
topcell_status topcell_tape_finish(topcell_tape* tape);
/// How the latest gradient was computed.
topcell_status topcell_tape_outcome(topcell_tape* tape, topcell_outcome* result);
/// The primitive ops recorded so far.
topcell_status topcell_tape_node_count(topcell_tape* tape, int64_t* result);

/// Suspends the tapes that are open on this thread, until the matching topcell_resume. Pauses nest.
topcell_status topcell_pause(void);
/// Ends the latest pause.
topcell_status topcell_resume(void);

/* ---- Gradients ---- */

/// `values[i]` is the gradient of `wrt[i]`; a null one was not reached.
topcell_status topcell_gradients_create(topcell_tensor* const* wrt, topcell_tensor* const* values, size_t count,
                                        topcell_gradients** result);
/// Frees them.
void topcell_gradients_release(topcell_gradients* gradients);
/// Each gradient, in order. One that was not reached is zeros if `zeros` is set, and otherwise null.
topcell_status topcell_gradients_values(topcell_gradients* gradients, bool zeros, topcell_list** result);
/// Scales them so that their norm, as one vector, is at most `max_norm`. Gives the norm that they had.
topcell_status topcell_clip_grad_norm(topcell_gradients* gradients, double max_norm, double norm_type, double* result);
/// Clamps each element to the range from `-clip_value` to `clip_value`.
topcell_status topcell_clip_grad_value(topcell_gradients* gradients, double clip_value);

/* ---- Hooks and custom gradients ---- */

/// It borrows `inputs`. `results` start as null, and what it puts there is taken over, so retain an input to give it.
typedef topcell_status (*topcell_callback)(void* context, topcell_tensor* const* inputs, size_t input_count,
                                           topcell_tensor** results, size_t result_count);

/// The same values as `input`. In the backward pass `change` gets its gradient, and gives another or leaves null.
topcell_status topcell_hook(topcell_tensor* input, topcell_callback change, void* context,
                            topcell_release_function release, topcell_tensor** result);
/// Calls `forward` on `inputs`, unrecorded. `backward` gets the inputs, the outputs and the gradient of each output, in
/// one array, and gives the gradient of each input, where null means zeros.
topcell_status topcell_custom_gradient(topcell_tensor* const* inputs, size_t input_count, topcell_callback forward,
                                       topcell_callback backward, void* context, topcell_release_function release,
                                       topcell_tensor** outputs, size_t output_count);

#ifdef __cplusplus
}
#endif

#endif

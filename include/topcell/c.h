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
/// The headers in `topcell/c/` add functions and their derivatives, files and ONNX.

#ifndef TOPCELL_C_H
#define TOPCELL_C_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors and texts ---- */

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

/* ---- Tensors ---- */

/// A counted handle to a tensor.
typedef struct topcell_tensor topcell_tensor;
struct DLManagedTensor;
struct DLManagedTensorVersioned;

/// An element type, such as TOPCELL_FLOAT32.
typedef int32_t topcell_dtype;
/// The element types.
enum {
  TOPCELL_BOOL = 0,
  TOPCELL_UINT8 = 1,
  TOPCELL_INT32 = 2,
  TOPCELL_INT64 = 3,
  TOPCELL_FLOAT16 = 4,
  TOPCELL_BFLOAT16 = 5,
  TOPCELL_FLOAT32 = 6,
  TOPCELL_FLOAT64 = 7,
  TOPCELL_INT8 = 8,
  TOPCELL_INT16 = 9,
  TOPCELL_COMPLEX64 = 10,
  TOPCELL_COMPLEX128 = 11
};

/// The most dimensions that a tensor can have.
enum { TOPCELL_MAX_RANK = 8 };

/// Its pointers last as long as the tensor, or until that gets another name or dtype.
typedef struct topcell_tensor_info {
  uint64_t id;                        ///< The identity by which tapes and optimizers know the tensor.
  void* data;                         ///< Element [0, 0, ...]. A write there needs topcell_tensor_mark_written.
  int64_t numel;                      ///< The number of elements.
  size_t rank;                        ///< The entries of `shape` and `strides` that count.
  int64_t shape[TOPCELL_MAX_RANK];    ///< The size of each dimension.
  int64_t strides[TOPCELL_MAX_RANK];  ///< In elements.
  const char* name;                   ///< Of a parameter or a buffer; otherwise empty.
  topcell_dtype dtype;                ///< Of the elements.
  bool is_contiguous;                 ///< Whether they are known to be dense and row-major.
  bool is_read_only;                  ///< Whether they are a host's constant memory.
  bool is_parameter;                  ///< Whether it is a parameter, frozen or not.
  bool is_trainable;                  ///< Whether it is one that is not frozen.
} topcell_tensor_info;

/// A copy of row-major elements.
topcell_status topcell_tensor_from_memory(const void* elements, topcell_dtype dtype, const int64_t* shape, size_t rank,
                                          topcell_tensor** result);
/// A tensor on your memory, with no copy. `strides` count elements, and null means row-major.
topcell_status topcell_tensor_wrap(const void* elements, topcell_dtype dtype, const int64_t* shape,
                                   const int64_t* strides, size_t rank, bool read_only, void* context,
                                   topcell_release_function release, topcell_tensor** result);
/// Takes `managed` over: its deleter is called once, also on failure.
topcell_status topcell_tensor_from_dlpack(struct DLManagedTensor* managed, topcell_tensor** result);
/// Shares the elements until the result's deleter is called.
topcell_status topcell_tensor_to_dlpack(topcell_tensor* tensor, struct DLManagedTensor** result);
/// As topcell_tensor_from_dlpack, for DLPack 1.x. Elements that are flagged as read-only refuse writes.
topcell_status topcell_tensor_from_dlpack_versioned(struct DLManagedTensorVersioned* managed, topcell_tensor** result);
/// As topcell_tensor_to_dlpack, for DLPack 1.x. Read-only elements are shared too, and flagged.
topcell_status topcell_tensor_to_dlpack_versioned(topcell_tensor* tensor, struct DLManagedTensorVersioned** result);
/// Promises that you will not change shared memory while a tape needs it, so that no tape copies it.
topcell_status topcell_tensor_promise_unchanged(topcell_tensor* tensor);

/// Gives `tensor`, which now needs one more release.
topcell_tensor* topcell_tensor_retain(topcell_tensor* tensor);
/// Lets go of one handle.
void topcell_tensor_release(topcell_tensor* tensor);

/// All that is known of a tensor. It gives `data`, so it counts as a read of the elements.
topcell_status topcell_tensor_describe(topcell_tensor* tensor, topcell_tensor_info* result);
/// The same, with 0 for `data`, `numel`, `shape` and `strides`. It is no read, and also answers for a traced tensor.
topcell_status topcell_tensor_inspect(topcell_tensor* tensor, topcell_tensor_info* result);
/// Just its dtype and its rank.
topcell_status topcell_tensor_type(topcell_tensor* tensor, topcell_dtype* dtype, size_t* rank);
/// The size of a dimension; a negative one counts from the end. In a trace, that ties the phase to this size.
topcell_status topcell_tensor_size(topcell_tensor* tensor, int64_t dim, int64_t* result);
/// The only element, converted.
topcell_status topcell_tensor_item(topcell_tensor* tensor, double* result);
/// All `count` elements, in row-major order and converted to `dtype`.
topcell_status topcell_tensor_read(topcell_tensor* tensor, topcell_dtype dtype, size_t count, void* elements);
/// As NumPy prints it.
topcell_status topcell_tensor_text(topcell_tensor* tensor, char** result);

/// Overwrites the elements with `source`, broadcast and converted. No tape records a write.
topcell_status topcell_tensor_copy_from(topcell_tensor* target, topcell_tensor* source);
/// Says that you have changed the elements. A gradient which needs the old ones and has no copy then fails, and a
/// jitted function or a model drops its packed copy of them.
topcell_status topcell_tensor_mark_written(topcell_tensor* tensor);

/// A trainable tensor with an identity of its own, on the storage of `value`. `name` may be null.
topcell_status topcell_parameter(topcell_tensor* value, const char* name, topcell_tensor** result);
/// The same for state that is written and never trained.
topcell_status topcell_buffer(topcell_tensor* value, const char* name, topcell_tensor** result);
/// Freezes or thaws a parameter.
topcell_status topcell_parameter_set_trainable(topcell_tensor* parameter, bool trainable);
/// Renames a parameter or a buffer.
topcell_status topcell_tensor_set_name(topcell_tensor* tensor, const char* name);
/// Converts a parameter or a buffer, for every handle to it.
topcell_status topcell_tensor_set_dtype(topcell_tensor* tensor, topcell_dtype dtype);

/* ---- Lists ---- */

/// Tensors that a call gives. Only the library makes one. It holds its tensors, so retain those that you keep.
typedef struct topcell_list {
  size_t count;                    ///< The entries of `tensors` and `names`.
  topcell_tensor* const* tensors;  ///< An entry is null only where a comment says so.
  const char* const* names;        ///< Null, unless the tensors have names.
} topcell_list;

/// A list of these tensors, for a callback to give. An entry may be null.
topcell_status topcell_list_create(topcell_tensor* const* tensors, size_t count, topcell_list** result);
/// Frees it, and lets go of its tensors.
void topcell_list_release(topcell_list* list);

/* ---- Generators ---- */

/// A stream of random numbers. An op that draws takes one as its argument `generator`, which goes by name.
typedef struct topcell_generator topcell_generator;

/// A new stream.
topcell_status topcell_generator_create(uint64_t seed, topcell_generator** result);
/// A jitted function that draws from it may outlive it.
void topcell_generator_release(topcell_generator* generator);
/// Starts again from `seed`.
topcell_status topcell_generator_seed(topcell_generator* generator, uint64_t seed);
/// Its live state, an int64[2]. Reading that saves it, and writing that restores it.
topcell_status topcell_generator_state(topcell_generator* generator, topcell_tensor** result);

/* ---- Arguments, of ops and as options ---- */

/// What an argument holds.
enum {
  TOPCELL_KIND_NONE = 0,  ///< Left out, so it takes its default.
  TOPCELL_KIND_TENSOR = 1,
  TOPCELL_KIND_TENSORS = 2,
  TOPCELL_KIND_BOOL = 3,  ///< In `integer`.
  TOPCELL_KIND_INTEGER = 4,
  TOPCELL_KIND_REAL = 5,
  TOPCELL_KIND_INTEGERS = 6,
  TOPCELL_KIND_TEXT = 7,
  TOPCELL_KIND_DTYPE = 8,  ///< In `integer`. A text such as "float32" does as well.
  TOPCELL_KIND_GENERATOR = 9,
  TOPCELL_KIND_TEXTS = 10  ///< Only options take these.
};

/// An argument of an op, or an option. The functions below make one.
typedef struct topcell_argument {
  const char* name;  ///< Null if it goes by position; those come first.
  int32_t kind;      ///< Such as TOPCELL_KIND_REAL.
  size_t count;      ///< Of `tensors`, `integers` or `texts`.
  union {
    int64_t integer;
    double real;
    topcell_tensor* tensor;
    topcell_tensor* const* tensors;
    const int64_t* integers;
    const char* text;
    topcell_generator* generator;
    const char* const* texts;
  } value;  ///< The member that `kind` names.
} topcell_argument;

///@{
/// An argument of one kind. `name` may be null.
static inline topcell_argument topcell_arg_none(const char* name) {
  topcell_argument argument = {name, TOPCELL_KIND_NONE, 0, {0}};
  return argument;
}
static inline topcell_argument topcell_arg_bool(const char* name, bool flag) {
  topcell_argument argument = {name, TOPCELL_KIND_BOOL, 0, {flag}};
  return argument;
}
static inline topcell_argument topcell_arg_integer(const char* name, int64_t integer) {
  topcell_argument argument = {name, TOPCELL_KIND_INTEGER, 0, {integer}};
  return argument;
}
static inline topcell_argument topcell_arg_dtype(const char* name, topcell_dtype dtype) {
  topcell_argument argument = {name, TOPCELL_KIND_DTYPE, 0, {dtype}};
  return argument;
}
static inline topcell_argument topcell_arg_real(const char* name, double real) {
  topcell_argument argument = {name, TOPCELL_KIND_REAL, 0, {0}};
  argument.value.real = real;
  return argument;
}
static inline topcell_argument topcell_arg_text(const char* name, const char* text) {
  topcell_argument argument = {name, TOPCELL_KIND_TEXT, 0, {0}};
  argument.value.text = text;
  return argument;
}
static inline topcell_argument topcell_arg_tensor(const char* name, topcell_tensor* tensor) {
  topcell_argument argument = {name, TOPCELL_KIND_TENSOR, 0, {0}};
  argument.value.tensor = tensor;
  return argument;
}
static inline topcell_argument topcell_arg_tensors(const char* name, topcell_tensor* const* tensors, size_t count) {
  topcell_argument argument = {name, TOPCELL_KIND_TENSORS, count, {0}};
  argument.value.tensors = tensors;
  return argument;
}
static inline topcell_argument topcell_arg_integers(const char* name, const int64_t* integers, size_t count) {
  topcell_argument argument = {name, TOPCELL_KIND_INTEGERS, count, {0}};
  argument.value.integers = integers;
  return argument;
}
static inline topcell_argument topcell_arg_texts(const char* name, const char* const* texts, size_t count) {
  topcell_argument argument = {name, TOPCELL_KIND_TEXTS, count, {0}};
  argument.value.texts = texts;
  return argument;
}
static inline topcell_argument topcell_arg_generator(const char* name, topcell_generator* generator) {
  topcell_argument argument = {name, TOPCELL_KIND_GENERATOR, 0, {0}};
  argument.value.generator = generator;
  return argument;
}
///@}

/* ---- Ops ---- */

/// Ops, their list and their names last as long as the library, and are never released.
typedef struct topcell_op topcell_op;

/// The op of that name, for topcell_op_call.
topcell_status topcell_op_find(const char* name, const topcell_op** result);
/// Every op, sorted by name.
topcell_status topcell_op_list(const topcell_op* const** ops, size_t* count);
/// Its name, and the names of its parameters in order.
topcell_status topcell_op_signature(const topcell_op* op, const char** name, const char* const** parameters,
                                    size_t* parameter_count);
/// Its parameters with their types and defaults, what it gives, and its documentation, as a JSON object.
topcell_status topcell_op_describe(const topcell_op* op, char** result);
/// Runs it. `results` has room for `room` tensors, and `result_count` is set to how many the op gives, even if they do
/// not fit. If `result_count` is null, they must be exactly `room`.
topcell_status topcell_op_call(const topcell_op* op, const topcell_argument* arguments, size_t argument_count,
                               topcell_tensor** results, size_t room, size_t* result_count);
/// Runs it, and gives however many results it has.
topcell_status topcell_op_call_list(const topcell_op* op, const topcell_argument* arguments, size_t argument_count,
                                    topcell_list** results);
/// Finds it and runs it.
topcell_status topcell_call(const char* name, const topcell_argument* arguments, size_t argument_count,
                            topcell_tensor** results, size_t room, size_t* result_count);

/// What an entry of a subscript is.
enum {
  TOPCELL_INDEX_INTEGER = 0,   ///< `start`
  TOPCELL_INDEX_SLICE = 1,     ///< `start:end:step`
  TOPCELL_INDEX_NEW_AXIS = 2,  ///< `None`
  TOPCELL_INDEX_ELLIPSIS = 3,  ///< `...`
  TOPCELL_INDEX_TENSOR = 4     ///< `tensor`: positions or a mask
};
/// A slice's bound that is left out.
#define TOPCELL_OPEN INT64_MIN

/// One entry of a subscript, as NumPy has them.
typedef struct topcell_index_entry {
  int32_t kind;            ///< Such as TOPCELL_INDEX_SLICE.
  int64_t start;           ///< An integer, or a slice's first entry.
  int64_t end;             ///< Just past a slice's last entry.
  int64_t step;            ///< A slice's, which is not 0.
  topcell_tensor* tensor;  ///< For TOPCELL_INDEX_TENSOR.
} topcell_index_entry;

/// `input[entries]`
topcell_status topcell_index(topcell_tensor* input, const topcell_index_entry* entries, size_t count,
                             topcell_tensor** result);
/// `target[entries] = values`, or `+=`. It is a write, so no tape records it.
topcell_status topcell_index_put(topcell_tensor* target, const topcell_index_entry* entries, size_t count,
                                 topcell_tensor* values, bool accumulate);
/// A copy of `input` with that change, through which gradients flow.
topcell_status topcell_index_update(topcell_tensor* input, const topcell_index_entry* entries, size_t count,
                                    topcell_tensor* values, bool accumulate, topcell_tensor** result);

/// Random ops draw from this thread's generator. Swapping its state, an int64[2], makes as many as you like.
topcell_status topcell_manual_seed(uint64_t seed);
/// A copy of that state.
topcell_status topcell_random_state(topcell_tensor** result);
/// Goes on from such a copy.
topcell_status topcell_set_random_state(topcell_tensor* state);

/* ---- Cells ---- */

/// The identity of a training step, and the graphs saved for it.
typedef struct topcell_cell topcell_cell;

/// How a gradient was computed.
typedef int32_t topcell_outcome;
/// The outcomes, which mean what those of C++ do.
enum {
  TOPCELL_OUTCOME_NONE = 0,
  TOPCELL_OUTCOME_REUSED = 1,
  TOPCELL_OUTCOME_INTERPRETED = 2,
  TOPCELL_OUTCOME_RECORDED = 3,
  TOPCELL_OUTCOME_REBUILT = 4
};

/// What a cell has done, and what it holds.
typedef struct topcell_stats {
  int64_t steps;         ///< Tapes that gave a gradient: the sum of the next four.
  int64_t recorded;      ///< Steps of TOPCELL_OUTCOME_RECORDED.
  int64_t rebuilt;       ///< Steps of TOPCELL_OUTCOME_REBUILT.
  int64_t reused;        ///< Steps of TOPCELL_OUTCOME_REUSED.
  int64_t interpreted;   ///< Steps of TOPCELL_OUTCOME_INTERPRETED.
  int64_t top_cells;     ///< Those that it holds now.
  int64_t evictions;     ///< Top cells dropped for the budget.
  int64_t bytes;         ///< What it holds now.
  double build_seconds;  ///< The time that all its builds took.
} topcell_stats;

/// In a declared shape: any size; and, as its only entry, any rank.
enum { TOPCELL_UNKNOWN = -1, TOPCELL_UNKNOWN_RANK = -2 };

/// Rules for an unknown size. A member that is 0 sets no rule.
typedef struct topcell_symbol {
  size_t dim;         ///< Which size, counted from 0.
  const char* name;   ///< Within a declaration, the sizes of one name are equal.
  int64_t min;        ///< The least size.
  int64_t max;        ///< The greatest size.
  int64_t divisor;    ///< The size is `remainder` more than a multiple of this.
  int64_t remainder;  ///< Less than `divisor`.
} topcell_symbol;

/// A declared argument.
typedef struct topcell_spec {
  topcell_dtype dtype;              ///< Of the elements.
  size_t rank;                      ///< The entries of `shape`.
  int64_t shape[TOPCELL_MAX_RANK];  ///< Sizes and TOPCELL_UNKNOWN, or TOPCELL_UNKNOWN_RANK alone.
  const topcell_symbol* symbols;    ///< Rules for some of the unknown sizes.
  size_t symbol_count;              ///< The entries of `symbols`.
} topcell_spec;

/// The options are `cache` and `unknown_shapes`, both true unless given, and `budget`, in bytes.
topcell_status topcell_cell_create(const char* name, const topcell_argument* options, size_t option_count,
                                   topcell_cell** result);
/// Its tapes may outlive it.
void topcell_cell_release(topcell_cell* cell);

/// Declares the arguments, so that no size within the declaration causes a rebuild. Forgets what was saved.
topcell_status topcell_cell_set_inputs(topcell_cell* cell, const topcell_spec* inputs, size_t count);
/// Checks tensors against that declaration, which then widens the steps of the tapes that are open.
topcell_status topcell_cell_declare(topcell_cell* cell, topcell_tensor* const* arguments, size_t count);
/// What the cell now holds for an argument, without symbols.
topcell_status topcell_cell_abstract(topcell_cell* cell, size_t argument, topcell_spec* result);
/// Ends warm-up: from now on a miss builds nothing, and runs uncached or fails.
topcell_status topcell_cell_seal(topcell_cell* cell, bool fail_on_miss);
/// Forgets every top cell, count and miss, and unseals.
topcell_status topcell_cell_clear(topcell_cell* cell);

/// Its counts so far.
topcell_status topcell_cell_stats(topcell_cell* cell, topcell_stats* result);
/// "train: 2345 steps, 1 recorded, 1 rebuilt, 2343 reused, 0 interpreted\n"
topcell_status topcell_cell_stats_text(topcell_cell* cell, char** result);
/// One line for each miss.
topcell_status topcell_cell_explain(topcell_cell* cell, char** result);
/// The same misses, as a JSON array.
topcell_status topcell_cell_misses(topcell_cell* cell, char** result);

/// Gets a miss's outcome, and its line of topcell_cell_explain.
typedef void (*topcell_miss_function)(void* context, topcell_outcome outcome, const char* reason);
/// Calls `function` with each miss as it happens, on the thread that had it. Null ends that.
topcell_status topcell_cell_on_miss(topcell_cell* cell, topcell_miss_function function, void* context,
                                    topcell_release_function release);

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

/* ---- Optimizers ---- */

/// Updates groups of parameters from their gradients.
typedef struct topcell_optimizer topcell_optimizer;

/// The parameters are group 0. The rules and their options, with PyTorch's defaults, are:
///   "sgd"            lr, momentum, dampening, weight_decay, nesterov
///   "adam", "adamw"  lr, beta1, beta2, eps, weight_decay
///   "rmsprop"        lr, alpha, eps, weight_decay, momentum, centered
///   "sparse_adam"    lr, beta1, beta2, eps
///   "lbfgs"          lr, max_iter, max_eval, tolerance_grad, tolerance_change, history_size
/// "lbfgs" has no groups, and takes its steps by topcell_optimizer_minimize.
topcell_status topcell_optimizer_create(const char* rule, topcell_tensor* const* parameters, size_t count,
                                        const topcell_argument* options, size_t option_count,
                                        topcell_optimizer** result);
/// Frees it, and lets go of its parameters.
void topcell_optimizer_release(topcell_optimizer* optimizer);
/// Adds parameters with options of their own. What is left out is what group 0 has now.
topcell_status topcell_optimizer_add_group(topcell_optimizer* optimizer, topcell_tensor* const* parameters,
                                           size_t count, const topcell_argument* options, size_t option_count);
/// Takes `wrt` and `gradients` as topcell_tape_gradient has them. It skips null gradients and frozen parameters, and
/// fails, before it updates anything, if one of its trainable parameters is not in `wrt`.
topcell_status topcell_optimizer_step(topcell_optimizer* optimizer, topcell_tensor* const* wrt,
                                      topcell_tensor* const* gradients, size_t count);
/// The same for what topcell_tape_gradients gives. It keeps an embedding's gradient as rows, as "sparse_adam" needs.
topcell_status topcell_optimizer_apply(topcell_optimizer* optimizer, topcell_gradients* gradients);
/// A group's learning rate.
topcell_status topcell_optimizer_lr(topcell_optimizer* optimizer, size_t group, double* result);
/// Sets a group's learning rate.
topcell_status topcell_optimizer_set_lr(topcell_optimizer* optimizer, size_t group, double lr);

/// Gets one tensor of a state, with its name.
typedef void (*topcell_state_function)(void* context, const char* name, topcell_tensor* tensor);
/// Lends `visit` each live tensor of the state. Reading them saves it, and writing them restores it.
topcell_status topcell_optimizer_state(topcell_optimizer* optimizer, topcell_state_function visit, void* context);
/// The same tensors, as a list with names.
topcell_status topcell_optimizer_state_list(topcell_optimizer* optimizer, topcell_list** result);

/* ---- Profiles and traces ---- */

/// Times the ops of every thread, until it is stopped or released.
typedef struct topcell_profiler topcell_profiler;

/// Starts at once. The only option is `max_events`, past which the timeline takes only the cache's builds.
topcell_status topcell_profiler_start(const topcell_argument* options, size_t option_count, topcell_profiler** result);
/// Stops it, and frees it.
void topcell_profiler_release(topcell_profiler* profiler);
/// Ends the timing; what was timed stays.
topcell_status topcell_profiler_stop(topcell_profiler* profiler);
/// Its rows as a JSON array, the dearest first.
topcell_status topcell_profiler_rows(topcell_profiler* profiler, char** result);
/// The rows as a table, and the total of each part.
topcell_status topcell_profiler_text(topcell_profiler* profiler, char** result);
/// Writes the events in the Trace Event format, which Perfetto opens.
topcell_status topcell_profiler_write_timeline(topcell_profiler* profiler, const char* path);

/// Writes the next `steps` steps of every cell to a trace, for `topcell replay` and `topcell report`.
topcell_status topcell_start_recording(const char* path, int64_t steps);
/// Ends the recording, and closes its file.
topcell_status topcell_stop_recording(void);

/* ---- The process ---- */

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

/// \file
/// Ops, subscripts and their random state for C. This is a part of `topcell/c.h`.

#ifndef TOPCELL_C_OPS_H
#define TOPCELL_C_OPS_H

#include <topcell/c/arguments.h>

#ifdef __cplusplus
extern "C" {
#endif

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

#ifdef __cplusplus
}
#endif

#endif

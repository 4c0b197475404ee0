/// \file
/// Tensors and lists of them for C. This is a part of `topcell/c.h`.

#ifndef TOPCELL_C_TENSORS_H
#define TOPCELL_C_TENSORS_H

#include <stdbool.h>
#include <stddef.h>
#include <topcell/c/errors.h>

#ifdef __cplusplus
extern "C" {
#endif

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

#ifdef __cplusplus
}
#endif

#endif

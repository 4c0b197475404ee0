/// \file
/// The arguments of ops and the options of other calls for C. This is a part of `topcell/c.h`.

#ifndef TOPCELL_C_ARGUMENTS_H
#define TOPCELL_C_ARGUMENTS_H

#include <topcell/c/tensors.h>

#ifdef __cplusplus
extern "C" {
#endif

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

#ifdef __cplusplus
}
#endif

#endif

/// \file
/// Functions from tensors to tensors for C: yours, jitted ones, their derivatives, and graphs. The rules of
/// `topcell/c.h` hold here too.

#ifndef TOPCELL_C_FUNCTIONS_H
#define TOPCELL_C_FUNCTIONS_H

#include <topcell/c.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Functions ---- */

/// Takes tensors and gives tensors. Whatever is made of a function holds it, so you may release it at any time.
typedef struct topcell_function topcell_function;

/// Borrows `inputs`, and sets `*results` to a list, which is taken over even if it fails. Leaving null gives no
/// tensors.
typedef topcell_status (*topcell_function_body)(void* context, topcell_tensor* const* inputs, size_t count,
                                                topcell_list** results);

/// A function of your own.
topcell_status topcell_function_create(topcell_function_body body, void* context, topcell_release_function release,
                                       topcell_function** result);
/// Lets go of it.
void topcell_function_release(topcell_function* function);
/// Calls a function of any kind.
topcell_status topcell_function_call(topcell_function* function, topcell_tensor* const* inputs, size_t count,
                                     topcell_list** results);

/// A function that calls `forward` unrecorded. `backward` gets the inputs, the outputs and the gradient of each output,
/// in one array, and gives the gradient of each input, where null means zeros.
topcell_status topcell_with_gradient(topcell_function* forward, topcell_function* backward, topcell_function** result);
/// The same function with less memory: the backward pass runs its ops again.
topcell_status topcell_checkpoint(topcell_function* function, topcell_function** result);

/* ---- jit ---- */

/// Traces `function` once for each graph phase, and from then on runs its optimised graph without calling it. The only
/// option is `budget`, in bytes. The functions named `topcell_jit_...` take what this gives.
topcell_status topcell_jit(topcell_function* function, const char* name, const topcell_argument* options,
                           size_t option_count, topcell_function** result);
/// Declares the arguments, so that one phase serves every size within the declaration. Forgets what was traced.
topcell_status topcell_jit_set_inputs(topcell_function* jitted, const topcell_spec* inputs, size_t count);
/// Forgets what was traced, and every count and miss.
topcell_status topcell_jit_clear(topcell_function* jitted);
/// How many graph phases have been traced so far.
topcell_status topcell_jit_traces(topcell_function* jitted, int64_t* result);
/// Its counts so far, as for a cell: a step is a call, and a top cell is a phase.
topcell_status topcell_jit_stats(topcell_function* jitted, topcell_stats* result);
/// Why calls did not reuse a graph, as a JSON array like that of topcell_cell_misses.
topcell_status topcell_jit_misses(topcell_function* jitted, char** result);

/// A flag that a model branches on, such as train or eval. A jitted function that reads it has a phase for each value.
typedef struct topcell_mode topcell_mode;

/// A new flag.
topcell_status topcell_mode_create(bool value, topcell_mode** result);
/// A jitted function that has read it may outlive it.
void topcell_mode_release(topcell_mode* mode);
/// The value, which a trace takes note of.
topcell_status topcell_mode_get(topcell_mode* mode, bool* result);
/// Changes the value.
topcell_status topcell_mode_set(topcell_mode* mode, bool value);

/* ---- Loops and branches that jit can hold ---- */

/// Calls `turn` for each entry along the first dimension of the sequences. It gets the carry and then one entry of each
/// sequence, and gives the next carry and then its outputs. `results` is the last carry and then the stacked outputs.
topcell_status topcell_scan(topcell_function* turn, topcell_tensor* const* init, size_t init_count,
                            topcell_tensor* const* sequences, size_t sequence_count, bool reverse,
                            topcell_list** results);
/// Replaces the carry by what `body` gives for as long as `condition` gives true, as one bool tensor of one element.
topcell_status topcell_while_loop(topcell_function* condition, topcell_function* body, topcell_tensor* const* init,
                                  size_t count, topcell_list** results);
/// Calls `if_true` or `if_false` on the operands, as `predicate`, a bool tensor of one element, says.
topcell_status topcell_cond(topcell_tensor* predicate, topcell_function* if_true, topcell_function* if_false,
                            topcell_tensor* const* operands, size_t count, topcell_list** results);

/* ---- vmap and derivatives ---- */

/// Among `in_dims` or `out_dims`: a tensor that is not mapped.
#define TOPCELL_UNMAPPED INT64_MIN

/// A function that applies `function` to each entry along a dimension. The options `in_dims` and `out_dims` have one
/// integer for all the tensors or one for each, and are 0 unless given. `randomness` is "different" or "same".
topcell_status topcell_vmap(topcell_function* function, const topcell_argument* options, size_t option_count,
                            topcell_function** result);
/// A function that gives the gradient of `function`, a scalar, by each input.
topcell_status topcell_grad(topcell_function* function, topcell_function** result);
/// A function that gives the Jacobian of each output by each input: those of output 0 first. Each has the shape of its
/// output followed by that of its input.
topcell_status topcell_jacobian(topcell_function* function, topcell_function** result);
/// The same, by forward mode.
topcell_status topcell_jacfwd(topcell_function* function, topcell_function** result);
/// The same, by reverse mode.
topcell_status topcell_jacrev(topcell_function* function, topcell_function** result);
/// The same for the gradient of `function`, a scalar.
topcell_status topcell_hessian(topcell_function* function, topcell_function** result);

/// The outputs, and the gradient by each input of the outputs weighted by `seeds`. An output of one element needs no
/// seed: its entry may be null, or `seed_count` 0.
topcell_status topcell_vjp(topcell_function* function, topcell_tensor* const* inputs, size_t count,
                           topcell_tensor* const* seeds, size_t seed_count, topcell_list** values,
                           topcell_list** products);
/// The outputs, and the change of each along `tangents`, one for each input.
topcell_status topcell_jvp(topcell_function* function, topcell_tensor* const* inputs, size_t count,
                           topcell_tensor* const* tangents, size_t tangent_count, topcell_list** values,
                           topcell_list** products);
/// The output, a scalar, and the change of each input's gradient along `tangents`.
topcell_status topcell_hvp(topcell_function* function, topcell_tensor* const* inputs, size_t count,
                           topcell_tensor* const* tangents, size_t tangent_count, topcell_list** values,
                           topcell_list** products);
/// Compares the Jacobian with central differences, for float64 inputs. The options are `eps`, `atol` and `rtol`.
/// `mismatch` is empty if the check passed, and otherwise names the first entry that differs.
topcell_status topcell_gradcheck(topcell_function* function, topcell_tensor* const* inputs, size_t count,
                                 const topcell_argument* options, size_t option_count, char** mismatch);

/* ---- Minimising ---- */

/// Takes one step of an "lbfgs" optimizer, and says what it did as a JSON object. `objective` gets the optimizer's
/// parameters, and gives the loss and then the gradient of each parameter, where null means zeros.
topcell_status topcell_optimizer_minimize(topcell_optimizer* optimizer, topcell_function* objective, char** result);

/* ---- Graphs ---- */

/// The function `name` of a text in the form of docs/graphs.md. A null `name` means the first that no other calls.
/// The functions named `topcell_graph_...` take what this gives.
topcell_status topcell_graph_parse(const char* text, const char* name, topcell_function** result);
/// The same for a file.
topcell_status topcell_graph_read(const char* path, const char* name, topcell_function** result);
/// The text form of the graph and of all that it reaches.
topcell_status topcell_graph_text(topcell_function* graph, char** result);
/// The same for Graphviz.
topcell_status topcell_graph_dot(topcell_function* graph, char** result);
/// The types of its results as a JSON array, for arguments of these types or, with none, of the parameters' own.
topcell_status topcell_graph_infer(topcell_function* graph, const topcell_spec* arguments, size_t count, char** result);
/// A graph that gives the gradient of the sum of the first result by each floating parameter.
topcell_status topcell_graph_gradient(topcell_function* graph, bool optimize, topcell_function** result);
/// The text form of each forward and gradient graph that a cell has saved, as a JSON array.
topcell_status topcell_cell_graphs(topcell_cell* cell, bool optimize, char** result);

#ifdef __cplusplus
}
#endif

#endif

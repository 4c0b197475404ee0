/// \file
/// Optimizers for C. This is a part of `topcell/c.h`.

#ifndef TOPCELL_C_OPTIMIZERS_H
#define TOPCELL_C_OPTIMIZERS_H

#include <topcell/c/tapes.h>

#ifdef __cplusplus
extern "C" {
#endif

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

#ifdef __cplusplus
}
#endif

#endif

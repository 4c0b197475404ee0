/// \file
/// Models in the ONNX format for C. Link `topcell::onnx`; see docs/onnx.md. The rules of `topcell/c.h` hold here too.

#ifndef TOPCELL_C_ONNX_H
#define TOPCELL_C_ONNX_H

#include <topcell/c/functions.h>

#ifdef __cplusplus
extern "C" {
#endif

/// A model, as a function of its inputs. The options are the texts `outputs`, which it gives in place of its own;
/// `without_head`; and the texts `trained`, which name initializers to train in any case.
topcell_status topcell_onnx_load(const char* path, const topcell_argument* options, size_t option_count,
                                 topcell_function** result);
/// Its inputs with their types, and the names of its outputs, as a JSON object.
topcell_status topcell_onnx_describe(topcell_function* model, char** result);
/// Its live parameters and buffers, under the file's names and in its order.
topcell_status topcell_onnx_initializers(topcell_function* model, topcell_list** result);
/// Its parameters, frozen or not, for a tape and an optimizer.
topcell_status topcell_onnx_parameters(topcell_function* model, topcell_list** result);
/// Puts it into train mode or eval mode.
topcell_status topcell_onnx_train(topcell_function* model, bool training);
/// The model in its present mode, as a graph of its inputs and then its initializers.
topcell_status topcell_onnx_graph(topcell_function* model, topcell_function** result);
/// Writes a loaded model with its present weights. The only option is `external_data`.
topcell_status topcell_onnx_save(const char* path, topcell_function* model, const topcell_argument* options,
                                 size_t option_count);
/// Traces any function on `count` inputs of these names and types, and writes it as a model. The options are the texts
/// `outputs`, which name its results, and `external_data`.
topcell_status topcell_onnx_export(const char* path, topcell_function* function, const char* const* names,
                                   const topcell_spec* inputs, size_t count, const topcell_argument* options,
                                   size_t option_count);

#ifdef __cplusplus
}
#endif

#endif

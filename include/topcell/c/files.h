/// \file
/// Tensor files and checkpoints for C; see docs/formats.md. The rules of `topcell/c.h` hold here too.
/// A state is given as `count` tensors and their `names`, as a topcell_list has them.

#ifndef TOPCELL_C_FILES_H
#define TOPCELL_C_FILES_H

#include <topcell/c.h>

#ifdef __cplusplus
extern "C" {
#endif

/// The tensors of a safetensors, `torch.save`, `.npz`, `.npy` or IDX file, or of a Hugging Face folder, with names.
topcell_status topcell_read_tensors(const char* path, topcell_list** result);
/// The text that a safetensors file holds beside its tensors, as a JSON object.
topcell_status topcell_read_metadata(const char* path, char** result);
/// Writes the format that the path ends in. The options are `metadata`, whose texts are keys and values in turn;
/// `compress`, for `.npz`; and `shard_bytes`, for a folder.
topcell_status topcell_write_tensors(const char* path, const char* const* names, topcell_tensor* const* tensors,
                                     size_t count, const topcell_argument* options, size_t option_count);
/// Writes each tensor of a file into the target of its name, or else nothing. The options are `strict`, true unless
/// given, and `prefix`. Unless `skipped` is null, it gets the `missing` and the `extra` names as a JSON object.
topcell_status topcell_load_state(const char* path, const char* const* names, topcell_tensor* const* targets,
                                  size_t count, const topcell_argument* options, size_t option_count, char** skipped);

/// Writes all that a run needs to go on with the same bits: a state, and the streams that topcell_manual_seed sets.
/// A name begins with that of its part, as in `model.head.weight`, so that C++ can load the file as a `Checkpoint`.
topcell_status topcell_save_checkpoint(const char* path, const char* const* names, topcell_tensor* const* tensors,
                                       size_t count);
/// Restores all of that, or nothing if the file does not fit.
topcell_status topcell_load_checkpoint(const char* path, const char* const* names, topcell_tensor* const* targets,
                                       size_t count);

#ifdef __cplusplus
}
#endif

#endif

#pragma once

// What the readers refuse, so that a small or damaged file cannot take all of the memory, the stack or the time.
// docs/limits.md explains each, and `max_rank` is public.

#include <cstddef>
#include <cstdint>

namespace topcell::limits {

/// In a file's tensor, with each size of 0 taken as 1.
inline constexpr double stored_elements = 0x1p48;
/// Of the tensors in one compressed file.
inline constexpr uint64_t unpacked_bytes = uint64_t{64} << 30;
/// The bytes of an IDX file that comes from a pipe. A pipe has no size to check, so its header is trusted.
inline constexpr uint64_t piped_bytes = 64 << 20;
inline constexpr size_t npy_header_bytes = 1 << 20;
/// A zip archive has 16 bits for its length, with `.npy`.
inline constexpr size_t npz_name_bytes = 65'531;
inline constexpr size_t safetensors_header_bytes = 100'000'000;
/// The keys, values and brackets that describe one tensor.
inline constexpr int safetensors_entry_tokens = 1000;
inline constexpr int64_t shard_index_bytes = 100'000'000;

/// A tensor takes about 35 operations and 10 objects, and a number in a list one operation.
inline constexpr size_t pickle_operations = 10'000'000;
inline constexpr size_t pickle_objects = 2'500'000;
inline constexpr size_t pickle_tensors = 200'000;
/// Each level takes a few frames of the stack.
inline constexpr int pickle_depth = 100;
/// A longer text is skipped.
inline constexpr size_t pickle_text_bytes = 1 << 16;
/// Of all of a file's dotted names.
inline constexpr size_t pickle_name_bytes = 50'000'000;
inline constexpr size_t storage_key_bytes = 200;
/// The tensors of a file of `torch.save` are views. Together they may take the first, plus their storages' size times
/// the second.
inline constexpr int64_t view_bytes = 256 << 20;
inline constexpr int64_t view_bytes_per_stored_byte = 64;

inline constexpr size_t table_columns = 100'000;
inline constexpr size_t cell_bytes = 1 << 20;
inline constexpr int64_t image_pixels = 1 << 27;
inline constexpr int64_t image_file_bytes = 1 << 30;

inline constexpr int json_depth = 32;
inline constexpr size_t trace_line_bytes = 100'000'000;
inline constexpr int64_t trace_line_values = 10'000'000;

inline constexpr size_t graph_file_bytes = 100'000'000;
/// Each level takes a few frames of the stack.
inline constexpr int call_depth = 128;
/// The nodes that one run of a function executes in its callees. Each level of calls can double their number.
inline constexpr size_t called_nodes = 10'000'000;
/// The results of one call. An attribute or a type may give their number, and they are allocated before any rule sees
/// it.
inline constexpr int results = 1 << 20;

}  // namespace topcell::limits

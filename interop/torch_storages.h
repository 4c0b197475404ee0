#pragma once

// The two containers that `torch.save` writes. Each has a pickle, and the storages that its tensors refer to by key.

#include <map>

#include "interop/pickle.h"
#include "interop/stored_view.h"
#include "interop/zip_archive.h"

namespace topcell::formats {

/// The classes of storage, in the module `torch`, that have a dtype.
inline constexpr std::pair<std::string_view, DType> storage_classes[] = {{"BoolStorage", boolean},
                                                                         {"ByteStorage", uint8},
                                                                         {"CharStorage", int8},
                                                                         {"ShortStorage", int16},
                                                                         {"IntStorage", int32},
                                                                         {"LongStorage", int64},
                                                                         {"HalfStorage", float16},
                                                                         {"BFloat16Storage", bfloat16},
                                                                         {"FloatStorage", float32},
                                                                         {"DoubleStorage", float64},
                                                                         {"ComplexFloatStorage", complex64},
                                                                         {"ComplexDoubleStorage", complex128}};

/// What a pickle says of a storage.
struct StorageClaim {
  /// From the persistent id `("storage", class, key, device, count)`, to which old files add a view.
  StorageClaim(const Pickle& pickle, Pickle::Value persistent, std::string_view subject);

  std::string_view class_name;
  std::string_view key;
  /// Null if it holds plain bytes or quantised numbers.
  const StoredType* type = nullptr;
  int64_t width = 1;
  int64_t count = 0;
  /// Where the view starts, in elements.
  int64_t start = 0;
};

/// A file in which each storage is whole.
struct TorchFile {
  Pickle pickle;
  std::map<std::string, std::shared_ptr<const Storage>, std::less<>> storages = {};
  bool is_big_endian = false;
};

/// The zip archive of PyTorch 1.6 and later, where `pickled` is the member `data.pkl`.
TorchFile open_torch_archive(const ZipArchive& archive, const ZipArchive::Member& pickled);
/// The earlier format: five pickles, and then each storage after the number of its elements.
TorchFile open_legacy_torch_file(const InputFile& file);

}  // namespace topcell::formats

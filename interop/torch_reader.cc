// `torch.save` pickles a tensor as a call, such as
// `_rebuild_tensor_v2(storage, offset, shape, strides, requires_grad, hooks, flags)`. Version 3 has a dtype before the
// flags. A parameter, or a tensor with attributes, is another call around that one.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <topcell/detail/messages.h>
#include <topcell/op/call.h>

#include <algorithm>
#include <set>

#include "interop/formats.h"
#include "interop/pickled_tensors.h"
#include "interop/torch_storages.h"
#include "runtime/io/limits.h"

namespace topcell::formats {
namespace {

/// The dtypes that have no class of storage, with their names in safetensors.
constexpr std::pair<std::string_view, std::string_view> untyped_dtypes[] = {
    {"uint16", "U16"}, {"uint32", "U32"}, {"uint64", "U64"}, {"float8_e4m3fn", "F8_E4M3"}, {"float8_e5m2", "F8_E5M2"}};

/// The call that makes one tensor.
class TensorRecipe {
 public:
  TensorRecipe(const TorchFile& file, Pickle::Value call, std::string subject)
      : file_(file), pickle_(file.pickle), subject_(std::move(subject)) {
    become(call);
    // The count stops a cycle.
    for (int wrappers = 0; wrappers < 8; ++wrappers) {
      if (function_.starts_with("_rebuild_from_type")) {
        function_ = pickle_.name_of(argument(0));
        arguments_ = argument(2);
      } else if (function_.starts_with("_rebuild_parameter") || function_ == "Parameter" ||
                 function_ == "_rebuild_device_tensor_from_cpu_tensor") {
        become(argument(0));
      }
    }
    if (function_ != "_rebuild_tensor" && function_ != "_rebuild_tensor_v2" && !names_dtype()) {
      refuse(subject_, "is no plain dense tensor, but made by '{}'; save it after to_dense() or dequantize()",
             detail::excerpt(function_));
    }
  }

  StoredView view() const {
    const StorageClaim claim(pickle_, argument(0), subject_);
    const auto storage = file_.storages.find(claim.key);
    if (storage == file_.storages.end()) refuse(subject_, "has no storage");
    const StoredArray array{element_type(claim), counts(argument(2), "shape"), file_.is_big_endian};
    const int64_t offset = std::min(count(argument(1), "offset"), INT64_MAX - claim.start) + claim.start;
    StoredView view{storage->second, array, offset, counts(argument(3), "strides")};
    if (view.strides.size() != array.shape.size()) refuse(subject_, "its shape and its strides differ in length");
    view.require_inside(subject_);
    const bool is_negated = has_flag("neg");
    if (is_negated && !is_differentiable(array.type->dtype)) refuse(subject_, "is a negated view of integers");
    view.negates_real = is_negated;
    view.negates_imaginary = is_negated != has_flag("conj");
    return view;
  }

 private:
  void become(Pickle::Value call) {
    function_ = pickle_.name_of(pickle_.object(call).maker);
    arguments_ = pickle_.object(call).arguments;
  }
  bool names_dtype() const { return function_ == "_rebuild_tensor_v3"; }
  Pickle::Value argument(size_t position) const { return pickle_.item(arguments_, position); }

  bool has_flag(std::string_view name) const {
    const Pickle::Value flags = argument(names_dtype() ? 7 : 6);
    // There are two kinds, and many tensors may share one dict.
    if (pickle_.object(flags).items.size() > 4) refuse(subject_, "has unknown flags");
    return pickle_.lookup(flags, name).number != 0;
  }

  int64_t count(Pickle::Value value, std::string_view part) const {
    if (value.kind == Pickle::Kind::integer && value.number >= 0) return value.number;
    refuse(subject_, "its {} must be made of whole numbers from 0 to 2^63 - 1", part);
  }
  Ints counts(Pickle::Value tuple, std::string_view part) const {
    if (tuple.kind != Pickle::Kind::container) refuse(subject_, "has no {}", part);
    const std::vector<Pickle::Value>& items = pickle_.object(tuple).items;
    if (items.size() > max_rank) refuse(subject_, "has rank {}, but the limit is {}", items.size(), max_rank);
    Ints numbers;
    for (const Pickle::Value item : items) numbers.push_back(count(item, part));
    return numbers;
  }

  const StoredType* element_type(const StorageClaim& claim) const {
    if (!names_dtype() && claim.type) return claim.type;
    const std::string_view name = names_dtype() ? pickle_.name_of(argument(6)) : claim.class_name;
    for (const auto& [dtype, stored_name] : untyped_dtypes) {
      if (dtype == name) return stored_type(&StoredType::safetensors, stored_name);
    }
    refuse(subject_, "has the unsupported dtype {}; {}", detail::excerpt(name), unsupported_dtype_remedy);
  }

  const TorchFile& file_;
  const Pickle& pickle_;
  std::string subject_;
  std::string_view function_;
  Pickle::Value arguments_;
};

/// Makes the entries of one file.
class TorchEntries {
 public:
  TorchEntries(const TorchFile& file, const std::string& path) : file_(file), path_(path) {
    for (const auto& [key, storage] : file.storages) room_ += limits::view_bytes_per_stored_byte * storage->size;
  }

  StoredTensor entry(const PickledTensor& pickled) try {
    const std::string name = detail::excerpt(pickled.name);
    if (pickled.is_module) refuse_whole_object(file_.pickle, pickled.value, fmt::format("{}: entry '{}'", path_, name));
    const std::string subject = fmt::format("{}: tensor '{}'", path_, name);
    const StoredView view = TensorRecipe(file_, pickled.value, subject).view();
    const int64_t bytes = view.array.byte_count(subject);
    if (bytes > room_) {
      refuse(subject,
             "with shape {}, the file's views pass the limit of {} MiB and {} times the size of their storages",
             op::to_text(view.array.shape), limits::view_bytes >> 20, limits::view_bytes_per_stored_byte);
    }
    room_ -= bytes;

    const std::string identity = fmt::format("{} {} {} {} {} {} {}", fmt::ptr(view.storage.get()),
                                             fmt::ptr(view.array.type), view.offset, fmt::join(view.array.shape, ","),
                                             fmt::join(view.strides, ","), view.negates_real, view.negates_imaginary);
    if (!ties_.contains(identity)) {
      ties_[identity] = on_disk(subject, view.array, [view = view](const Tensor& target) { view.read_into(target); });
    }
    StoredTensor stored = ties_[identity];
    stored.name = pickled.name;
    return stored;
  } catch (const Error&) {
    return {.name = pickled.name, .tensor = {}, .refusal = std::current_exception()};
  }

 private:
  const TorchFile& file_;
  const std::string& path_;
  /// The bytes that the remaining tensors may take. An expanded view claims any number of them for nothing.
  int64_t room_ = limits::view_bytes;
  std::map<std::string, StoredTensor> ties_;
};

}  // namespace

TensorFile torch_tensors(const TorchFile& file, const std::string& path) {
  std::vector<PickledTensor> found = find_tensors(file.pickle, path);
  if (found.size() == 1 && found[0].name.empty()) found[0].name = stem_of(path);
  TorchEntries entries(file, path);
  TensorFile contents;
  std::set<std::string_view> names;
  for (const PickledTensor& pickled : found) {
    if (!names.insert(pickled.name).second) refuse(path, "has two tensors named '{}'", detail::excerpt(pickled.name));
    contents.tensors.push_back(entries.entry(pickled));
  }
  return contents;
}

}  // namespace topcell::formats

#include "interop/c/callbacks.h"

namespace topcell::detail::c {
namespace {

/// All that a `topcell_list` points to.
struct ListBody : topcell_list, Pooled {
  explicit ListBody(Tensors given) : topcell_list(), held(std::move(given)), handles(lend_all(held)) {
    count = handles.size();
    tensors = handles.data();
  }

  Tensors held;
  PoolVector<topcell_tensor*> handles;
  std::vector<std::string> texts;
  std::vector<const char*> pointers;
};

}  // namespace

List list_of(Tensors tensors) { return {new ListBody(std::move(tensors)), topcell_list_release}; }

List named_list_of(const NamedTensors& tensors) {
  Tensors values;
  for (const NamedTensor& entry : tensors) values.push_back(entry.tensor);
  auto list = std::make_unique<ListBody>(std::move(values));
  for (const NamedTensor& entry : tensors) {
    if (entry.name.find('\0') != std::string::npos) op::fail("a tensor's name has a zero byte, which C cannot hold");
    list->texts.push_back(entry.name);
  }
  for (const std::string& name : list->texts) list->pointers.push_back(name.c_str());
  list->names = list->pointers.data();
  return {list.release(), topcell_list_release};
}

}  // namespace topcell::detail::c

using namespace topcell::detail::c;

topcell_status topcell_list_create(topcell_tensor* const* tensors, size_t count, topcell_list** result) {
  return listing(result, [&] { return list_of(optional_tensors_from(tensors, count, "tensors")); });
}

void topcell_list_release(topcell_list* list) { delete static_cast<ListBody*>(list); }

#pragma once

// Python values as the C API takes them. Each class here is made of a value of its type `Python`, and keeps alive all
// that its `parts` point to: another thread may change a list or a dict while the call runs.

#include <any>
#include <array>
#include <forward_list>
#include <span>
#include <tuple>
#include <vector>

#include "python/objects.h"

namespace topcell::python {

/// A `str` as UTF-8 that lasts as long as it does.
const char* text_of(nb::handle text);
/// What an iterable holds now.
nb::tuple snapshot(nb::handle iterable);
/// Calls one of the package's functions.
nb::object converted(nb::handle function, nb::handle value);

struct Text {
  using Python = const nb::str&;
  explicit Text(nb::handle given) : text(text_of(given)) {}
  auto parts() const { return std::tuple(text); }

  const char* text;
};

class Path {
 public:
  using Python = nb::handle;
  explicit Path(nb::handle given);
  auto parts() const { return std::tuple(bytes_.c_str()); }

 private:
  nb::bytes bytes_;
};

/// A tensor, or an iterable of them in which `None` is a null entry.
class Tensors {
 public:
  using Python = nb::handle;
  explicit Tensors(nb::handle given);
  auto parts() const { return std::tuple(handles_.data(), handles_.size()); }
  topcell_tensor* const* data() const { return handles_.data(); }

 private:
  nb::tuple objects_;
  std::vector<topcell_tensor*> handles_;
};

/// An iterable of texts, whose count another argument gives.
class Names {
 public:
  using Python = nb::handle;
  explicit Names(nb::handle given);
  auto parts() const { return std::tuple(texts_.data()); }

 private:
  nb::tuple objects_;
  std::vector<const char*> texts_;
};

/// A dict of tensors by their names.
class State {
 public:
  using Python = const nb::dict&;
  explicit State(const nb::dict& given) : copy_(owned(PyDict_Copy(given.ptr()))) {}
  auto parts() const { return std::tuple_cat(names_.parts(), tensors_.parts()); }

 private:
  nb::object copy_;
  Names names_{copy_};
  Tensors tensors_{copy_.attr("values")()};
};

/// An iterable of pairs: a dtype's number, and a shape of integers and the names of symbols.
class Specs {
 public:
  using Python = nb::handle;
  explicit Specs(nb::handle given);
  auto parts() const { return std::tuple(specs_.data(), specs_.size()); }

 private:
  std::vector<nb::tuple> shapes_;
  std::forward_list<std::vector<topcell_symbol>> symbols_;
  std::vector<topcell_spec> specs_;
};

/// The arguments of an op, or a dict of options.
class Arguments {
 public:
  using Python = const nb::dict&;
  Arguments() {}  // not `= default`, which would clear the array
  explicit Arguments(const nb::dict& options);
  auto parts() const { return std::tuple(entries_.data(), count_); }

  /// `name` is null for an argument that goes by position. The caller keeps both alive.
  void add(const char* name, nb::handle value);
  /// The same, but gives false for a value of a type that no op takes.
  bool try_add(const char* name, nb::handle value);
  std::span<topcell_argument> entries() { return {entries_.data(), count_}; }

 private:
  bool read(topcell_argument& argument, PyObject* value);
  bool read_list(topcell_argument& argument, PyObject* list);
  template <class T>
  T& keep(T value) {
    return std::any_cast<T&>(kept_.emplace_front(std::move(value)));
  }

  std::array<topcell_argument, 16> entries_;
  size_t count_ = 0;
  std::forward_list<std::any> kept_;
};

/// A handle that one call may use at a time: that of a tape, an optimizer or gradients.
template <class T>
class Sole {
 public:
  using Python = Handle<T>&;
  explicit Sole(Handle<T>& handle) : handle_(handle) {
    if (handle.is_in_use) fail(PyExc_RuntimeError, "another call is using this tape, optimizer or set of gradients");
    handle.is_in_use = true;
  }
  Sole(const Sole&) = delete;
  Sole& operator=(const Sole&) = delete;
  ~Sole() { handle_.is_in_use = false; }
  auto parts() const { return std::tuple(handle_.pointer.get()); }

 private:
  Handle<T>& handle_;
};

}  // namespace topcell::python

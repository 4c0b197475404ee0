#pragma once

// A Python pickle as data. Where Python would import a name or call a function, this only notes that it was asked to.

#include <cstdint>
#include <deque>
#include <vector>

#include "interop/bytes.h"

namespace topcell::formats {

/// Its objects may share others and may form cycles. The accessors take any value, and give nothing for a wrong kind.
class Pickle {
 public:
  enum class Kind : uint8_t {
    absent,
    /// None, a real, a set, or an integer or a text that is too long to matter.
    other,
    integer,
    /// Of characters or of bytes.
    text,
    // The kinds from here on have an `Object`.
    /// A tuple, a list or a dict.
    container,
    /// A name to import. Its items are the module and the name.
    global,
    /// What a function gives for the arguments.
    call,
    /// What a class's `__new__` gives for them.
    instance,
    /// What the program that wrote the pickle kept outside it. The arguments identify it.
    persistent,
  };

  struct Value {
    bool is_object() const { return kind >= Kind::container; }

    Kind kind = Kind::absent;
    /// An integer itself, or the position of a text or an object.
    int64_t number = 0;
  };

  struct Object {
    /// The function or the class.
    Value maker = {};
    Value arguments = {};
    /// Usually a dict of attributes.
    Value state = {};
    /// With `has_keys`, keys and values in turn.
    std::vector<Value> items = {};
    bool has_keys = false;
  };

  /// Reads the pickle that `source` starts with, and perhaps some of what follows it.
  explicit Pickle(const ByteSource& source);

  Value root() const { return root_; }
  /// The bytes that it took.
  int64_t length() const { return length_; }
  /// All the objects of kind `persistent`, whether or not the root leads to them.
  const std::vector<Value>& persistents() const { return persistents_; }
  size_t object_count() const { return objects_.size(); }

  const Object& object(Value value) const;
  std::string_view text(Value value) const;
  Value item(Value container, size_t position) const;
  /// What a dict has for a key that is text.
  Value lookup(Value dict, std::string_view key) const;
  /// The two parts of a `global`.
  std::string_view module_of(Value global) const { return text(item(global, 0)); }
  std::string_view name_of(Value global) const { return text(item(global, 1)); }

 private:
  class Machine;
  class Operands;

  std::deque<Object> objects_;
  std::deque<std::string> texts_;
  std::vector<Value> persistents_;
  Value root_;
  int64_t length_ = 0;
};

}  // namespace topcell::formats

// A pickle is a program for a stack machine. Python's `pickletools` describes each operation, under the name that
// stands beside it here. Protocols 1 to 5 are read; protocol 0 cannot refer to a tensor's storage.

#include "interop/pickle.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "runtime/io/limits.h"

namespace topcell::formats {

/// The operands of a pickle's operations.
class Pickle::Operands {
 public:
  explicit Operands(const ByteSource& source) : source_(source) {}

  int64_t position() const { return position_; }

  std::string bytes(uint64_t count) {
    std::string taken;
    while (taken.size() < count) taken += some(count - taken.size());
    return taken;
  }
  void skip(uint64_t count) {
    while (count > 0) count -= some(count).size();
  }
  char byte() { return some(1)[0]; }
  uint64_t number(int width) { return little_endian(bytes(width)); }
  std::string line() {
    std::string text;
    for (char next = byte(); next != '\n'; next = byte()) {
      if (text.size() == limits::pickle_text_bytes) refuse(source_.name, "is damaged: its pickle has an endless line");
      text += next;
    }
    return text;
  }

 private:
  /// At least one byte.
  std::string_view some(uint64_t most) {
    if (rest_.empty()) rest_ = {block_.data(), source_.read(block_)};
    if (rest_.empty()) refuse(source_.name, "is cut off: its pickle has not ended after {} bytes", position_);
    const std::string_view taken = rest_.substr(0, most);
    rest_.remove_prefix(taken.size());
    position_ += std::ssize(taken);
    return taken;
  }

  const ByteSource& source_;
  std::vector<char> block_ = std::vector<char>(1 << 14);
  std::string_view rest_;
  int64_t position_ = 0;
};

class Pickle::Machine {
 public:
  Machine(Pickle& pickle, const ByteSource& source) : pickle_(pickle), subject_(source.name), input_(source) {}

  void run() {
    for (char code = input_.byte(); code != '.'; code = input_.byte()) {
      if (++operations_ > limits::pickle_operations) {
        refuse(subject_, "has a pickle of more than {} operations, which is the limit", limits::pickle_operations);
      }
      if (!(push_constant(code) || make_container(code) || make_object(code) || rearrange(code))) {
        fail(fmt::format("the unknown operation 0x{:02x}", static_cast<uint8_t>(code)));
      }
    }
    pickle_.root_ = pop();
    pickle_.length_ = input_.position();
  }

 private:
  using Values = std::vector<Value>;
  static constexpr Value ignored{Kind::other, 0};

  // Each of these four gives whether the operation was one of its own.

  bool push_constant(char code) {
    switch (code) {
      case 'N': push(ignored); break;                                              // NONE
      case '\x88': push_integer(1); break;                                         // NEWTRUE
      case '\x89': push_integer(0); break;                                         // NEWFALSE
      case 'K': push_integer(input_.number(1)); break;                             // BININT1
      case 'M': push_integer(input_.number(2)); break;                             // BININT2
      case 'J': push_signed(4); break;                                             // BININT
      case '\x8a': push_signed(input_.number(1)); break;                           // LONG1
      case '\x8b': push_signed(input_.number(4)); break;                           // LONG4
      case 'I':                                                                    // INT
      case 'L': push_decimal(input_.line()); break;                                // LONG
      case 'G': push_ignored(8); break;                                            // BINFLOAT
      case 'U':                                                                    // SHORT_BINSTRING
      case 'C':                                                                    // SHORT_BINBYTES
      case '\x8c': push_text(input_.number(1)); break;                             // SHORT_BINUNICODE
      case 'T':                                                                    // BINSTRING
      case 'B':                                                                    // BINBYTES
      case 'X': push_text(input_.number(4)); break;                                // BINUNICODE
      case '\x8e':                                                                 // BINBYTES8
      case '\x96':                                                                 // BYTEARRAY8
      case '\x8d': push_text(input_.number(8)); break;                             // BINUNICODE8
      case '\x82':                                                                 // EXT1
      case '\x83':                                                                 // EXT2
      case '\x84': push_ignored(1 << (static_cast<uint8_t>(code) - 0x82)); break;  // EXT4
      default: return false;
    }
    return true;
  }

  bool make_container(char code) {
    switch (code) {
      case ')':                                                                                   // EMPTY_TUPLE
      case ']':                                                                                   // EMPTY_LIST
      case '}': push_object(Kind::container, {}); break;                                          // EMPTY_DICT
      case '\x85': push_object(Kind::container, {.items = pop(1)}); break;                        // TUPLE1
      case '\x86': push_object(Kind::container, {.items = pop(2)}); break;                        // TUPLE2
      case '\x87': push_object(Kind::container, {.items = pop(3)}); break;                        // TUPLE3
      case 't':                                                                                   // TUPLE
      case 'l': push_object(Kind::container, {.items = pop_to_mark()}); break;                    // LIST
      case 'd': push_object(Kind::container, {.items = pop_to_mark(), .has_keys = true}); break;  // DICT
      case 'a': extend_top(pop(1), false); break;                                                 // APPEND
      case 'e': extend_top(pop_to_mark(), false); break;                                          // APPENDS
      case 's': extend_top(pop(2), true); break;                                                  // SETITEM
      case 'u': extend_top(pop_to_mark(), true); break;                                           // SETITEMS
      case '\x91': pop_to_mark(); [[fallthrough]];                                                // FROZENSET
      case '\x8f': push(ignored); break;                                                          // EMPTY_SET
      default: return false;
    }
    return true;
  }

  bool make_object(char code) {
    switch (code) {
      case 'c': push_global(); break;                                    // GLOBAL
      case '\x93': push_object(Kind::global, {.items = pop(2)}); break;  // STACK_GLOBAL
      case 'R': push_made(Kind::call, pop(2)); break;                    // REDUCE
      case '\x81': push_made(Kind::instance, pop(2)); break;             // NEWOBJ
      case '\x92': push_made(Kind::instance, pop(3)); break;             // NEWOBJ_EX
      case 'i': push_global(); [[fallthrough]];                          // INST
      case 'o':                                                          // OBJ
        pop_to_mark();
        push_object(Kind::instance, {});
        break;
      case 'b': set_state(pop()); break;  // BUILD
      case 'Q':                           // BINPERSID
        push_object(Kind::persistent, {.arguments = pop()});
        pickle_.persistents_.push_back(top());
        break;
      default: return false;
    }
    return true;
  }

  bool rearrange(char code) {
    switch (code) {
      case '\x80': input_.skip(1); break;                // PROTO
      case '\x95': input_.skip(8); break;                // FRAME
      case '(': marks_.push_back(stack_.size()); break;  // MARK
      case '0': pop(); break;                            // POP
      case '1':                                          // POP_MARK
      case '\x90': pop_to_mark(); break;                 // ADDITEMS
      case '2': push(top()); break;                      // DUP
      case 'q': remember(input_.number(1)); break;       // BINPUT
      case 'r': remember(input_.number(4)); break;       // LONG_BINPUT
      case '\x94': remember(memo_.size()); break;        // MEMOIZE
      case 'h': recall(input_.number(1)); break;         // BINGET
      case 'j': recall(input_.number(4)); break;         // LONG_BINGET
      default: return false;
    }
    return true;
  }

  [[noreturn]] void fail(std::string_view fault) const {
    refuse(subject_, "is damaged: its pickle has {} before byte {}", fault, input_.position());
  }

  /// An operation does not reach below the latest mark.
  void require_values(size_t count) const {
    if (stack_.size() < (marks_.empty() ? 0 : marks_.back()) + count) fail("an operation that lacks its operands");
  }
  Value top() const {
    require_values(1);
    return stack_.back();
  }
  Value pop() { return pop(1)[0]; }
  Values pop(size_t count) {
    require_values(count);
    Values popped(stack_.end() - count, stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }
  Values pop_to_mark() {
    if (marks_.empty()) fail("the end of a list that has no start");
    Values popped = pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return popped;
  }

  void push(Value value) { stack_.push_back(value); }
  void push_ignored(uint64_t length) {
    input_.skip(length);
    push(ignored);
  }
  void push_integer(uint64_t bits) { push({Kind::integer, static_cast<int64_t>(bits)}); }
  void push_signed(uint64_t width) {
    if (width > 8) return push_ignored(width);
    const uint64_t sign = width == 0 ? 0 : uint64_t{1} << (8 * width - 1);
    push_integer((input_.number(width) ^ sign) - sign);
  }
  void push_decimal(const std::string& digits) {
    int64_t number = 0;
    const bool fits = std::from_chars(digits.data(), digits.data() + digits.size(), number).ec == std::errc();
    push(fits ? Value{Kind::integer, number} : ignored);
  }
  void push_text(uint64_t length) {
    length > limits::pickle_text_bytes ? push_ignored(length) : push(new_text(input_.bytes(length)));
  }
  void push_global() {
    const Value module = new_text(input_.line());
    push_object(Kind::global, {.items = {module, new_text(input_.line())}});
  }
  void push_made(Kind kind, const Values& operands) { push_object(kind, {operands[0], operands[1]}); }
  void push_object(Kind kind, Object object) {
    require_room_for_object();
    pickle_.objects_.push_back(std::move(object));
    push({kind, std::ssize(pickle_.objects_) - 1});
  }
  Value new_text(std::string text) {
    require_room_for_object();
    pickle_.texts_.push_back(std::move(text));
    return {Kind::text, std::ssize(pickle_.texts_) - 1};
  }
  void require_room_for_object() const {
    if (pickle_.objects_.size() + pickle_.texts_.size() < limits::pickle_objects) return;
    refuse(subject_, "has a pickle of more than {} objects, which is the limit", limits::pickle_objects);
  }

  Object& top_object() {
    if (!top().is_object()) fail("an operation that adds to a constant");
    return pickle_.objects_[top().number];
  }
  void set_state(Value state) { top_object().state = state; }
  void extend_top(const Values& items, bool has_keys) {
    if (has_keys && items.size() % 2 != 0) fail("a key without a value");
    Object& object = top_object();
    object.items.insert(object.items.end(), items.begin(), items.end());
    object.has_keys = has_keys;
  }

  /// Writers number their objects in order, so the memo can be a list.
  void remember(uint64_t number) {
    if (number > operations_ + UINT8_MAX) fail("an object whose number is out of order");
    if (number >= memo_.size()) memo_.resize(number + 1);
    memo_[number] = top();
  }
  void recall(uint64_t number) {
    if (number >= memo_.size() || memo_[number].kind == Kind::absent) fail("a reference to no object");
    push(memo_[number]);
  }

  Pickle& pickle_;
  std::string_view subject_;
  Operands input_;
  size_t operations_ = 0;
  // A deque grows without a second copy of itself.
  std::deque<Value> stack_, memo_;
  std::deque<size_t> marks_;
};

Pickle::Pickle(const ByteSource& source) { Machine(*this, source).run(); }

const Pickle::Object& Pickle::object(Value value) const {
  static const Object none;
  return value.is_object() ? objects_[value.number] : none;
}

std::string_view Pickle::text(Value value) const {
  return value.kind == Kind::text ? texts_[value.number] : std::string_view();
}

Pickle::Value Pickle::item(Value container, size_t position) const {
  const std::vector<Value>& items = object(container).items;
  return position < items.size() ? items[position] : Value();
}

Pickle::Value Pickle::lookup(Value dict, std::string_view key) const {
  const Object& entries = object(dict);
  for (size_t i = 0; entries.has_keys && i < entries.items.size(); i += 2) {
    if (text(entries.items[i]) == key) return item(dict, i + 1);
  }
  return {};
}

}  // namespace topcell::formats

#pragma once

/// \file
/// What the library throws.

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

namespace topcell {

/// What was wrong with a call.
enum class ErrorKind : uint8_t {
  value,     ///< A number, a name or a state that the call cannot take, and whatever has no other kind.
  shape,     ///< Sizes or ranks that do not fit.
  dtype,     ///< A tensor's element type.
  index,     ///< A position or a dimension that is out of range.
  file,      ///< A file that is missing, malformed or cannot be written.
  argument,  ///< In a call by name, an argument that is missing or of the wrong kind.
  memory,    ///< The error is an `OutOfMemory`.
};

/// A mistake in a call. The message gives the op, its operands and the broken rule.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  /// One of a known kind.
  Error(const std::string& message, std::optional<ErrorKind> kind) : runtime_error(message), kind_(kind) {}

  /// What was wrong.
  ErrorKind kind() const { return kind_.value_or(ErrorKind::value); }
  /// \private For code that it passes through, and that knows what it is about. A kind that it has already stays.
  void assume_kind(ErrorKind kind) { kind_ = kind_.value_or(kind); }

 private:
  std::optional<ErrorKind> kind_;
};

/// The pool could not get the memory that a call needs. A failed `operator new` stays `std::bad_alloc`.
class OutOfMemory : public Error {
 public:
  /// With its message.
  explicit OutOfMemory(const std::string& message) : Error(message, ErrorKind::memory) {}
};

}  // namespace topcell

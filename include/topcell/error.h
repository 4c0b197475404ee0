#pragma once

/// \file
/// What the library throws.

#include <stdexcept>

namespace topcell {

/// A mistake in a call. The message gives the op, its operands and the broken rule.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The pool could not get the memory that a call needs. A failed `operator new` stays `std::bad_alloc`.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace topcell

#include "tests/fuzz/support/fuzzer.h"

#include <topcell/error.h>

#include <cstdio>
#include <cstdlib>

#include "tests/support/scratch_folder.h"

namespace topcell::fuzz {
namespace {

const testing::ScratchFolder& scratch() {
  static const testing::ScratchFolder folder;
  return folder;
}

}  // namespace

bool succeeds(const std::function<void()>& action) try {
  action();
  return true;
} catch (const Error&) {
  return false;
}

void require(bool holds, const std::string& claim) {
  if (holds) return;
  std::fprintf(stderr, "This does not hold: %s\n", claim.c_str());
  std::abort();
}

std::string scratch_path(const std::string& name) { return scratch().path() + '/' + name; }

std::string write_scratch(const std::string& name, const std::string& bytes) { return scratch().write(name, bytes); }

std::string read_scratch(const std::string& name) { return scratch().read(name); }

}  // namespace topcell::fuzz

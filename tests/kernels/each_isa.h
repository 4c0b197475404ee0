#pragma once

#include <gtest/gtest.h>
#include <topcell/machine.h>

namespace topcell::kernels {

/// Runs `body` under each instruction set that the processor has.
template <class Body>
void for_each_isa(const Body& body) {
  const Isa before = isa();
  for (Isa ceiling : {Isa::baseline, Isa::avx2, Isa::avx512}) {
    set_isa(ceiling);
    if (isa() != ceiling) continue;
    SCOPED_TRACE(name_of(ceiling));
    body();
  }
  set_isa(before);
}

/// What `body` returns when ops may use that many threads.
template <class Body>
auto with_threads(int count, const Body& body) {
  const int before = thread_count();
  set_thread_count(count);
  auto result = body();
  set_thread_count(before);
  return result;
}

}  // namespace topcell::kernels

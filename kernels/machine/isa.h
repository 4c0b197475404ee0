#pragma once

#include <topcell/machine.h>

#include <atomic>

// Note [Wide tables]
// Each kernels/wide/NAME.cc is compiled once for each instruction set, and exports one table of function pointers:
//   families/NAME_table.h:  struct NameTable { ... };  TOPCELL_DECLARE_WIDE(NameTable, name);
//   families/NAME.cc:       name_table().function(...);
//   wide/NAME.cc:           TOPCELL_DEFINE_WIDE(NameTable, name){...};
// Its other symbols are private to its build. It may have no global that is initialised at run time, which would
// crash an older processor before `main`.

namespace topcell::kernels {

/// An `Isa`, or -1 until `TOPCELL_ISA` has been read.
extern std::atomic<int> chosen_isa;

/// `isa()`, inline.
inline int isa_index() {
  const int chosen = chosen_isa.load(std::memory_order_relaxed);
  return chosen >= 0 ? chosen : static_cast<int>(isa());
}

}  // namespace topcell::kernels

/// Declares each build's table, and `name_table()`, which gives the one in use. A file that was not told which builds
/// there are does not get this macro, since it would run the baseline's kernels unnoticed.
#ifdef TOPCELL_THREE_ISAS
#define TOPCELL_DECLARE_WIDE(Table, name)                                                                \
  extern "C" [[gnu::visibility("hidden")]] const Table topcell_##name##_baseline, topcell_##name##_avx2, \
      topcell_##name##_avx512;                                                                           \
  inline const Table& name##_table() {                                                                   \
    static constexpr const Table* tables[] = {&topcell_##name##_baseline, &topcell_##name##_avx2,        \
                                              &topcell_##name##_avx512};                                 \
    return *tables[isa_index()];                                                                         \
  }
#elif defined(TOPCELL_ONE_ISA) || defined(TOPCELL_WIDE_ISA)
#define TOPCELL_DECLARE_WIDE(Table, name)           \
  extern "C" const Table topcell_##name##_baseline; \
  inline const Table& name##_table() { return topcell_##name##_baseline; }
#endif

#define TOPCELL_WIDE_PASTE(name, isa) topcell_##name##_##isa
#define TOPCELL_WIDE_SYMBOL(name, isa) TOPCELL_WIDE_PASTE(name, isa)
/// Starts the definition of this build's table; its initialiser follows.
#define TOPCELL_DEFINE_WIDE(Table, name) extern "C" constinit const Table TOPCELL_WIDE_SYMBOL(name, TOPCELL_WIDE_ISA)

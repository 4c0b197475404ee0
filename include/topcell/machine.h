#pragma once

/// \file
/// Instruction sets and threads.

#include <cstdint>
#include <string_view>

namespace topcell {

/// An instruction set that the kernels are built for. Processors other than x86-64 have `baseline` alone.
enum class Isa : uint8_t { baseline, avx2, avx512 };

/// As `TOPCELL_ISA` spells it.
std::string_view name_of(Isa isa);
/// The set in use: the widest that the processor has, up to the ceiling in `TOPCELL_ISA`.
Isa isa();
/// Sets that ceiling. Call it while no op runs.
void set_isa(Isa ceiling);

/// The threads that one op may use: `TOPCELL_THREADS`, or else `OMP_NUM_THREADS`, or else every core, up to the control
/// group's quota. Results never depend on it.
int thread_count();
/// Sets that number. Call it while no op runs.
void set_thread_count(int count);

}  // namespace topcell

#include "kernels/machine/isa.h"

#include <topcell/error.h>

#include <algorithm>
#include <cstdlib>
#include <string>

namespace topcell {
namespace {

Isa widest_isa() {
#ifdef TOPCELL_THREE_ISAS
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                            __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return has_avx512 ? Isa::avx512 : Isa::avx2;
  }
#endif
  return Isa::baseline;
}

Isa ceiling_in_environment() {
  const char* text = std::getenv("TOPCELL_ISA");
  if (!text || !*text) return Isa::avx512;
  for (Isa ceiling : {Isa::baseline, Isa::avx2, Isa::avx512}) {
    if (name_of(ceiling) == text) return ceiling;
  }
  throw Error("TOPCELL_ISA must be baseline, avx2 or avx512, but is '" + std::string(text) + "'");
}

}  // namespace

constinit std::atomic<int> kernels::chosen_isa = -1;

std::string_view name_of(Isa isa) {
  if (isa == Isa::avx512) return "avx512";
  return isa == Isa::avx2 ? "avx2" : "baseline";
}

Isa isa() {
  if (kernels::chosen_isa < 0) set_isa(ceiling_in_environment());
  return static_cast<Isa>(kernels::chosen_isa.load());
}

void set_isa(Isa ceiling) { kernels::chosen_isa = static_cast<int>(std::clamp(ceiling, Isa::baseline, widest_isa())); }

}  // namespace topcell

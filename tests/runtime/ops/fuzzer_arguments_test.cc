#include <gtest/gtest.h>

#include "tests/fuzz/ops/arguments.h"
#include "tests/fuzz/ops/entries.h"

namespace topcell::fuzz {
namespace {

// The fuzzers do not run with the tests, so a new parameter would otherwise stop the fuzzer of ops unnoticed.
TEST(OpFuzzer, DrawsEveryParameterOfEveryOp) {
  for (const OpEntry& entry : all_entries()) {
    std::vector<bool> drawn(entry.parameter_names().size());
    for (uint8_t seed = 0; seed < 32; ++seed) {
      const uint8_t bytes[] = {0, seed};
      Dice dice(bytes);
      const Palette palette(dice);
      try {
        const std::vector<Argument> arguments = ArgumentDraw(entry, dice, palette).all();
        for (size_t i = 0; i < arguments.size(); ++i) {
          if (!std::holds_alternative<std::monostate>(arguments[i])) drawn[i] = true;
        }
      } catch (const Error&) {
        // No tensor has the shape that was drawn.
        continue;
      }
    }
    EXPECT_EQ(std::ranges::count(drawn, false), 0) << entry.name;
  }
}

}  // namespace
}  // namespace topcell::fuzz

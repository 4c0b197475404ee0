#include <topcell/table.h>

#include "tests/fuzz/support/fuzzer.h"

namespace topcell::fuzz {

std::vector<std::string> seeds() {
  using namespace std::string_literals;
  return {"x,kind,y\n1.5,dog,-2e3\n,\"a, \"\"b\"\"\nc\",NA\n",
          "\xef\xbb\xbfTitle;;\r\n\r\nname;x;x\r\na;1,5;2.000 €\r\nb;(3);5%\r\nTotal;-1,5;\r\n",
          "\xff\xfex\0\t\0y\0\n\0\x31\0\t\0\xf6\0\n\0"s};
}

void feed(const std::string& input) {
  const Table table = read_csv(write_scratch("input", input), {.header = input.size() % 4 != 0});
  for (int64_t position = 0; const std::string& name : table.names()) {
    require(table.position(name) == position++, "each name finds its own column");
    const auto [indices, names] = table.labels(name);
    require(indices.numel() == table.size(), "each row has a label");
    for (const int64_t index : indices.to_vector<int64_t>()) {
      require(index >= -1 && index < std::ssize(names), "each label has a name");
    }
    const bool has_numbers = succeeds([&] { table.numbers(name); });
    require(table.is_numeric(name) || !has_numbers, "a column that gives numbers is numeric");
  }
}

}  // namespace topcell::fuzz

#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <cstdlib>
#include <sstream>

#include "tests/support/scratch_folder.h"

namespace topcell::testing {

using Lines = std::vector<std::string>;

class Command : public ::testing::Test {
 protected:
  struct Run {
    int status;
    std::string out;
    std::string err;
  };

  /// Runs a shell line in the scratch folder, where `$TOPCELL` is the command.
  Run shell(const std::string& line) {
    const std::string whole =
        "cd '" + folder.path() + "' && TOPCELL='" TOPCELL_COMMAND "' && (" + line + ") >out 2>err";
    const int status = std::system(whole.c_str());
    return {WEXITSTATUS(status), folder.read("out"), folder.read("err")};
  }
  Run topcell(const std::string& arguments) { return shell("\"$TOPCELL\" " + arguments); }

  Lines answers(const std::string& trace) {
    folder.write("trace", trace);
    const Run run = topcell("replay - --results <trace");
    EXPECT_EQ(run.status, 0) << run.err;
    Lines lines;
    std::istringstream out(run.out);
    for (std::string line; std::getline(out, line);) lines.push_back(line);
    return lines;
  }

  ScratchFolder folder;
};

}  // namespace topcell::testing

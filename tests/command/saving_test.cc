// What every writer does with links, owners and modes.

#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "tests/command/command.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::HasSubstr;

class Saving : public Command {
 protected:
  struct Writer {
    std::string name;
    /// Gives the error, or "no error".
    std::function<std::string(const std::string& path)> write;
  };

  Saving() {
    folder.write("steps", R"({"cell": "c", "inputs": {"x": {"dtype": "float32", "shape": [], "data": [2]}},)"
                          R"("ops": [{"out": ["y"], "op": "exp", "args": {"input": "%x"}}],)"
                          R"("outputs": ["y"], "wrt": ["x"]})");
    folder.write("seven.graph", "topcell graph 1 func @f() { return int64[]{7} }");
  }

  std::string path_of(const std::string& name) const { return folder.path() + '/' + name; }

  std::vector<Writer> writers() {
    const auto called = [](auto write) {
      return [write](const std::string& path) { return error_of([&] { write(path); }); };
    };
    const auto command = [this](const std::string& line) {
      return [this, line](const std::string& path) {
        const Run run = shell("FILE='" + path + "' && " + line);
        return run.status == 0 ? "no error" : run.err;
      };
    };
    const auto tensor_file = called([](const std::string& path) { write_tensor(path, ones(1)); });
    const auto record = [](const std::string& path) {
      const Tensor w = parameter(ones(1));
      const Cell cell("cell");
      start_recording(path, {.steps = 1});
      Tape tape(cell, Tensors());
      tape.gradient(sum(w), w);
    };
    return {{"a.npy", tensor_file},
            {"a.npz", tensor_file},
            {"a.safetensors", tensor_file},
            {"checkpoint", called([](const std::string& path) { Checkpoint({{"best", ones(1)}}).save(path); })},
            {"timeline", called([](const std::string& path) { Profiler().write_timeline(path); })},
            {"recording", called(record)},
            {"outputs.npz", command(R"("$TOPCELL" run seven.graph --outputs "$FILE")")},
            {"page", command(R"("$TOPCELL" report steps -o "$FILE")")},
            {"1-c.1.forward.graph", command(R"("$TOPCELL" replay steps --dump-graphs .)")},
            {"profile", command(R"(TOPCELL_PROFILE="$FILE" "$TOPCELL" replay steps)")},
            {"trace", command(R"(TOPCELL_TRACE="$FILE" "$TOPCELL" replay steps)")}};
  }

  static struct stat status_of(const std::string& path) {
    struct stat status{};
    EXPECT_EQ(stat(path.c_str(), &status), 0) << path;
    return status;
  }

  static constexpr uid_t stranger = 54321;
  static constexpr gid_t team = 54322;
};

TEST_F(Saving, WritesThroughAChainOfLinksThatDangles) {
  std::filesystem::create_directories(path_of("disk/deep"));
  std::filesystem::create_directory_symlink("disk/deep", path_of("shortcut"));
  for (const auto& [name, write] : writers()) {
    std::filesystem::create_symlink("shortcut/" + name, path_of(name));
    std::filesystem::create_symlink("../" + name, path_of("disk/deep/" + name));
    EXPECT_EQ(write(path_of(name)), "no error") << name;
    EXPECT_TRUE(std::filesystem::is_symlink(path_of(name))) << name;
    EXPECT_TRUE(std::filesystem::is_symlink(path_of("disk/deep/" + name))) << name;
    EXPECT_GT(status_of(path_of("disk/" + name)).st_size, 0) << name;
  }
}

TEST_F(Saving, MakesTheFolderThatALinkNames) {
  std::filesystem::create_directory_symlink("disk/log", path_of("log"));
  std::filesystem::create_directory_symlink("disk/graphs", path_of("graphs"));
  const SummaryWriter writer(path_of("log"));
  EXPECT_EQ(topcell("replay steps --dump-graphs graphs").err, "");
  EXPECT_FALSE(std::filesystem::is_empty(path_of("disk/log")));
  EXPECT_FALSE(std::filesystem::is_empty(path_of("disk/graphs")));
}

TEST_F(Saving, RefusesACycleOfLinks) {
  for (const auto& [name, write] : writers()) {
    std::filesystem::create_symlink(name, path_of(name));
    EXPECT_THAT(write(path_of(name)), HasSubstr("symbolic links")) << name;
    EXPECT_TRUE(std::filesystem::is_symlink(path_of(name))) << name;
  }
}

TEST_F(Saving, RefusesAReadOnlyFileAlsoBehindALink) {
  for (const auto& [name, write] : writers()) {
    ASSERT_EQ(chmod(folder.write("kept-" + name, "precious").c_str(), 0444), 0);
    std::filesystem::create_symlink("kept-" + name, path_of(name));
    EXPECT_THAT(write(path_of(name)), HasSubstr("it is read-only")) << name;
    EXPECT_EQ(folder.read("kept-" + name), "precious");
  }
}

TEST_F(Saving, KeepsTheOwnerTheGroupAndTheMode) {
  for (const auto& [name, write] : writers()) {
    const std::string path = folder.write(name, "old");
    ASSERT_EQ(chmod(path.c_str(), 0660), 0);
    if (geteuid() == 0) std::ignore = chown(path.c_str(), stranger, team);
    const struct stat before = status_of(path);
    EXPECT_EQ(write(path), "no error") << name;
    const struct stat after = status_of(path);
    EXPECT_NE(folder.read(name), "old");
    EXPECT_EQ(std::tie(after.st_uid, after.st_gid, after.st_mode),
              std::tie(before.st_uid, before.st_gid, before.st_mode))
        << name;
  }
}

TEST_F(Saving, AProfileIsNotWrittenOverByAnotherProcess) {
  // The second starts when the first has answered its step, and the first lives until the second has ended.
  const Run run = shell(R"(mkfifo answers && export TOPCELL_PROFILE=profile &&
      { cat steps; echo; read -r answer <answers; "$TOPCELL" replay steps >table; true; } |
      "$TOPCELL" replay - --results >answers && grep -l traceEvents profile* | wc -l)");
  EXPECT_EQ(run.out, "2\n") << run.err;
}

}  // namespace
}  // namespace topcell::testing

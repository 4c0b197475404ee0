// Past a limit of docs/limits.md, the command refuses a file in little memory, and says why in few words.

#include <gmock/gmock.h>
#include <topcell/topcell.h>

#include <filesystem>

#include "runtime/io/limits.h"
#include "tests/command/command.h"

namespace topcell::testing {
namespace {

using namespace std::string_literals;

class Limits : public Command {
 protected:
#ifdef TOPCELL_SANITIZED
  void SetUp() override { GTEST_SKIP() << "A sanitizer needs more address space than the cap leaves."; }
#endif

  void expect_refusal(const std::string& arguments, const std::string& cause) {
    const Run run = shell("ulimit -v 1000000 && \"$TOPCELL\" " + arguments);
    EXPECT_EQ(run.status, 1) << arguments;
    EXPECT_THAT(run.err, ::testing::HasSubstr(cause)) << arguments;
    EXPECT_LT(run.err.size(), 1000U) << arguments;
  }

  static std::string times(size_t count, const std::string& text) {
    std::string all;
    for (size_t i = 0; i < count; ++i) all += text;
    return all;
  }
  static std::string field(uint64_t number, size_t width) { return {reinterpret_cast<const char*>(&number), width}; }

  /// A gzip file of `start` and then `megabytes` of `filler`. Its parts are packed once, and joined.
  void write_bomb(const std::string& start, size_t megabytes, const std::string& filler) {
    folder.write("start.gz", start);
    folder.write("part.gz", times(1'000'000 / filler.size(), filler));
    folder.write("bomb", folder.read("start.gz") + times(megabytes, folder.read("part.gz")));
  }
  /// With a hole after `start`, which takes no room on the disk.
  void write_sparse(const std::string& name, const std::string& start, uint64_t size) {
    std::filesystem::resize_file(folder.write(name, start), size);
  }
  void write_safetensors(const std::string& header) { folder.write("f", field(header.size(), 8) + header); }
};

TEST_F(Limits, OfHeaders) {
  write_sparse("f", "\x93NUMPY\2\0"s + field(UINT32_MAX, 4), 5'000'000'000);
  expect_refusal("show f", "f: has a header of 4294967295 bytes, but the limit is 1048576");
  write_sparse("f", field(4'000'000'000, 8) + "{", 5'000'000'000);
  expect_refusal("show f", "f: has a header of 4000000000 bytes, but the limit is 100000000");
  write_safetensors(R"({"a":)" + times(300'000, std::string(100, '[')));
  expect_refusal("show f", "f: has a header that nests more than 32 deep");
  for (const std::string name : {"a", "__metadata__"}) {
    write_safetensors("{\"" + name + R"(":{"shape":[)" + times(100'000, "{},"));
    expect_refusal("show f", "f: has more than 1000 tokens in the entry '" + name);
  }
  write_safetensors("{\"" + std::string(100'000, 'a'));
  expect_refusal("show f", "missing closing quote");
}

TEST_F(Limits, LeaveRoomForMuchMetadata) {
  Metadata metadata;
  for (int i = 0; i < 2 * limits::safetensors_entry_tokens; ++i) metadata[std::to_string(i)] = "text";
  write_tensors(folder.path() + "/f.safetensors", {}, {metadata});
  EXPECT_EQ(read_metadata(folder.path() + "/f.safetensors"), metadata);
}

TEST_F(Limits, OfUnpackedTensors) {
  const std::string two_gigabytes = "\0\0\x08\1\x77\x35\x94\0"s;
  write_bomb(two_gigabytes, 2000, "\0"s);
  expect_refusal("show bomb", "bomb: uint8[2000000000] does not fit: ");
  write_bomb(two_gigabytes, 1, "\0"s);
  expect_refusal("show bomb", "bomb: is cut off or damaged: it claims 2000000000 bytes");
  write_bomb("\0\0\x08\2\0\x10\0\0\0\x10\0\0"s, 1, "\0"s);
  write_sparse("f", folder.read("bomb"), 2'000'000'000);
  expect_refusal("show f", "f: unpacks to 1099511627776 bytes or more, but the limit is 68719476736");
}

TEST_F(Limits, CountAnArchivesMembersTogether) {
  const auto claim = [&](size_t place_in_entry, uint32_t bytes) {
    write_tensors(folder.path() + "/f.npz", {{"a", ones(1)}, {"b", ones(1)}}, {.compress = true});
    std::string archive = folder.read("f.npz");
    for (size_t at = 0; (at = archive.find("PK\1\2", at + 1)) != std::string::npos;) {
      archive.replace(at + place_in_entry, 4, field(bytes, 4));
    }
    folder.write("f.npz", archive);
  };
  constexpr size_t packed_size = 20, unpacked_size = 24;
  claim(packed_size, 250);
  expect_refusal("show f.npz", "f.npz: is damaged: its members claim more than its");
  claim(unpacked_size, 250'000);
  expect_refusal("show f.npz", "f.npz: is cut off or damaged: it claims 500000 bytes");
}

TEST_F(Limits, OfATracesLine) {
  write_bomb("\n", 2000, " ");
  expect_refusal("replay bomb", "bomb, line 2: has more than 100000000 bytes");
  expect_refusal("replay - </dev/zero", "standard input, line 1: has more than 100000000 bytes");
  write_bomb("[", 90, "0,");
  expect_refusal("replay bomb", "bomb, line 1: has more than 10000000 values");
  write_bomb(R"({"cell": ")", 1, "[,");
  expect_refusal("replay bomb", "missing closing quote");
}

TEST_F(Limits, OfAGraph) {
  const std::string version = "topcell graph 1\n";
  write_bomb(version, 2000, " ");
  expect_refusal("graph bomb", "bomb: has more than 100000000 bytes of text");
  write_bomb(version + "func @f(%x: float32[", 90, "1,");
  expect_refusal("graph bomb", "bomb:2:37: a tensor has at most 8 dimensions");
  write_bomb("", 1, "a");
  expect_refusal("graph bomb", "bomb:1:1: expected the line 'topcell graph 2'");
  folder.write("f", version + "func @f(%x: float32[2], %n: int64[2000000000]) { %y = reshape(%x, %n) return %y }");
  expect_refusal("graph f", "at most 1048576, not int64[2000000000]");

  std::ostringstream doubling;
  doubling << version << "func @f0(%x: float32[]) { return %x }\n";
  for (int level = 1; level < 100; ++level) {
    const std::string call = " = @f" + std::to_string(level - 1) + "(%x) ";
    doubling << "func @f" << level << "(%x: float32[]) { %a" << call << "%b" << call << "return %b }\n";
  }
  folder.write("f", doubling.str());
  expect_refusal("graph f", "the calls in @f22 run more than 10000000 nodes");
}

}  // namespace
}  // namespace topcell::testing

#include <gmock/gmock.h>

#include <filesystem>

#include "tests/support/scratch_folder.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using namespace std::string_literals;

std::string idx(char type, const std::vector<uint32_t>& shape, const std::string& elements) {
  std::string bytes = {0, 0, type, static_cast<char>(shape.size())};
  for (const uint32_t size : shape) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes + elements;
}

class Idx : public ::testing::Test {
 protected:
  Tensor read(const std::string& bytes) { return read_idx(folder.write("file", bytes)); }
  std::string error_for(const std::string& bytes) {
    const std::string error = error_of([&] { read(bytes); });
    EXPECT_THAT(error, StartsWith(folder.path() + "/file: "));
    return error;
  }
  std::string mnist_error() {
    return error_of([&] { read_mnist(folder.path()); });
  }

  ScratchFolder folder;
};

TEST_F(Idx, ReadsEveryElementType) {
  EXPECT_TRUE(same_bits(read(idx(0x08, {2, 1}, "\x01\xFF")), tensor({{1}, {255}}, {.dtype = uint8})));
  EXPECT_TRUE(same_bits(read(idx(0x09, {2}, "\x01\xFF")), tensor({1, -1}, {.dtype = int32})));
  EXPECT_TRUE(same_bits(read(idx(0x0B, {2}, "\x01\x02\xFF\xFE")), tensor({258, -2}, {.dtype = int32})));
  EXPECT_TRUE(same_bits(read(idx(0x0C, {}, "\x01\x02\x03\x04")), scalar(0x01020304, {.dtype = int32})));
  EXPECT_TRUE(same_bits(read(idx(0x0D, {}, "\xBF\xC0\0\0"s)), scalar(-1.5)));
  EXPECT_TRUE(same_bits(read(idx(0x0E, {}, "\x3F\xB9\x99\x99\x99\x99\x99\x9A")), scalar(0.1, {.dtype = float64})));
  EXPECT_EQ(read(idx(0x08, {0, 28}, "")).shape(), Ints({0, 28}));
}

TEST_F(Idx, OneWithoutRowsIsNotTakenForSafetensors) {
  for (const uint32_t first_byte : {U'{', U' ', U'\n'}) {
    const uint32_t columns = first_byte << 24;
    EXPECT_EQ(read_tensor(folder.write("file", idx(0x08, {0, columns}, ""))).shape(), Ints({0, columns}));
  }
}

TEST_F(Idx, ALargeFileReadsTheSameGzipped) {
  std::vector<uint8_t> pixels(300 * 500);
  Draw draw;
  for (uint8_t& pixel : pixels) pixel = draw.bits();
  const std::string bytes = idx(0x08, {300, 500}, {pixels.begin(), pixels.end()});
  EXPECT_TRUE(same_bits(read(bytes), tensor(pixels, {300, 500})));
  EXPECT_TRUE(same_bits(read_idx(folder.write("file.gz", bytes)), tensor(pixels, {300, 500})));
}

TEST_F(Idx, NamesWhatIsWrongWithAHeader) {
  EXPECT_THAT(error_for("<html>"), HasSubstr("is no IDX file"));
  EXPECT_THAT(error_for(idx(0x0A, {1}, "a")), HasSubstr("unknown element type 0x0a"));
  EXPECT_THAT(error_for(idx(0x08, std::vector<uint32_t>(9, 1), "a")), HasSubstr("rank 9"));
  EXPECT_THAT(error_for(idx(0x08, {1}, "ab")), HasSubstr("more bytes than shape [1]"));
  EXPECT_THAT(error_for(idx(0x08, {1U << 31, 1U << 31, 4}, "")), HasSubstr("too large"));
  EXPECT_THAT(error_for(idx(0x08, {1U << 20, 1U << 20}, "abc")), HasSubstr("1099511627776 bytes, but only 3"));
  EXPECT_THAT(error_of([&] { read_idx(folder.write("file.gz", idx(0x08, {1U << 20, 1U << 20}, "abc"))); }),
              HasSubstr("is cut off or damaged: it claims 1099511627776 bytes"));
}

TEST_F(Idx, NoMemoryIsTakenOnTheWordOfASmallFile) {
  for (const std::string name : {"file", "file.gz"}) {
    const std::string path = folder.write(name, idx(0x09, {60'000'000}, "abc"));
    const int64_t before = pool_bytes();
    EXPECT_THAT(error_of([&] { read_idx(path); }), HasSubstr("is cut off"));
    EXPECT_LT(pool_bytes(), before + 1'000'000);
  }
}

TEST_F(Idx, AFileCutAnywhereIsRefused) {
  const std::string plain = idx(0x0B, {2, 2}, "abcdefgh");
  folder.write("whole.gz", plain);
  for (const std::string& bytes : {plain, folder.read("whole.gz")}) {
    for (size_t size = 0; size < bytes.size(); ++size) {
      EXPECT_THAT(error_for(bytes.substr(0, size)), HasSubstr("is cut off")) << size;
    }
  }
}

TEST_F(Idx, AWrongChecksumIsRefused) {
  folder.write("whole.gz", idx(0x08, {2}, "ab"));
  std::string bytes = folder.read("whole.gz");
  bytes[bytes.size() - 8] ^= 1;
  EXPECT_THAT(error_for(bytes), HasSubstr("incorrect data check"));
}

TEST_F(Idx, NamesAPathThatIsNoFile) {
  EXPECT_THAT(error_of([&] { read_idx(folder.path() + "/absent"); }), HasSubstr("absent: cannot be opened: No such"));
  EXPECT_EQ(error_of([&] { read_idx(folder.path()); }), folder.path() + ": Is a directory");
}

TEST_F(Idx, AFolderMayMixSpellings) {
  folder.write("train-images-idx3-ubyte", idx(0x08, {2, 1, 2}, "abcd"));
  folder.write("train-labels.idx1-ubyte", idx(0x08, {2}, "\x07\x09"));
  std::filesystem::create_directory(folder.path() + "/t10k-images-idx3-ubyte");
  folder.write("t10k-images-idx3-ubyte.gz", idx(0x08, {1, 1, 2}, "ef"));
  folder.write("t10k-labels.idx1-ubyte.gz", idx(0x08, {1}, "\x03"));
  const auto [train, test] = read_mnist(folder.path());
  EXPECT_EQ(train.images.shape(), Ints({2, 1, 2}));
  EXPECT_TRUE(same_bits(train.labels, tensor({7, 9})));
  EXPECT_THAT(test.images.to_vector<uint8_t>(), ElementsAre('e', 'f'));
  EXPECT_EQ(test.labels.item<int>(), 3);
}

TEST_F(Idx, NamesWhatIsWrongWithAFolder) {
  EXPECT_THAT(mnist_error(), AllOf(HasSubstr(folder.path()), HasSubstr("train-images-idx3-ubyte")));
  folder.write("train-images-idx3-ubyte", idx(0x08, {2, 1, 1}, "ab"));
  folder.write("train-labels-idx1-ubyte", idx(0x08, {3}, "abc"));
  EXPECT_THAT(mnist_error(), AllOf(HasSubstr("has 2 images"), HasSubstr("has 3 labels")));
  folder.write("train-labels-idx1-ubyte", idx(0x0D, {2}, "abcdefgh"));
  EXPECT_THAT(mnist_error(), HasSubstr("labels must be integers"));
  folder.write("train-labels-idx1-ubyte", idx(0x08, {}, "a"));
  EXPECT_THAT(mnist_error(), HasSubstr("labels must have rank 1"));
  folder.write("train-images-idx3-ubyte", idx(0x08, {2}, "ab"));
  EXPECT_THAT(mnist_error(), HasSubstr("images must have rank 3"));
}

}  // namespace
}  // namespace topcell::testing

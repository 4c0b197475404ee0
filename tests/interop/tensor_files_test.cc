#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>
#include <locale>

#include "tests/support/scratch_folder.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using namespace std::string_literals;

std::string length_field(size_t length, int width) {
  std::string bytes;
  for (int i = 0; i < width; ++i) bytes += static_cast<char>(length >> 8 * i);
  return bytes;
}

std::string npy_with_header(const std::string& header, const std::string& elements, char version = 1) {
  return "\x93NUMPY"s + version + '\0' + length_field(header.size(), version == 1 ? 2 : 4) + header + elements;
}

std::string npy(const std::string& descr, const std::string& shape, const std::string& elements,
                const std::string& fortran_order = "False") {
  return npy_with_header(
      "{'descr': " + descr + ", 'fortran_order': " + fortran_order + ", 'shape': (" + shape + "), }\n", elements);
}

/// The header is written with single quotes.
std::string safetensors(std::string header, const std::string& data) {
  std::ranges::replace(header, '\'', '"');
  return length_field(header.size(), 8) + header + data;
}

std::string member(const std::string& name, const std::string& dtype, const std::string& shape,
                   const std::string& offsets) {
  return "'" + name + "': {'dtype': '" + dtype + "', 'shape': [" + shape + "], 'data_offsets': [" + offsets + "]}";
}

class TensorFiles : public ::testing::Test {
 protected:
  std::string path(const std::string& name) const { return folder.path() + '/' + name; }
  Tensor read(const std::string& bytes) { return read_tensor(folder.write("file", bytes)); }
  void expect_refusal(const std::string& bytes, const std::string& cause) {
    EXPECT_THAT(error_of([&] { read_tensors(folder.write("file", bytes)); }),
                AllOf(StartsWith(path("file: ")), HasSubstr(cause)));
  }
  void expect_round_trip(const std::string& name, const NamedTensors& tensors, const WriteOptions& options = {}) {
    write_tensors(path(name), tensors, options);
    const NamedTensors copies = read_tensors(path(name));
    ASSERT_EQ(copies.size(), tensors.size()) << name;
    for (size_t i = 0; i < copies.size(); ++i) {
      const Tensor& tensor = tensors[i].tensor;
      const bool is_widened = tensor.dtype() == bfloat16 && name.find(".np") != std::string::npos;
      EXPECT_EQ(copies[i].name, tensors[i].name);
      EXPECT_TRUE(same_bits(copies[i].tensor, is_widened ? tensor.to(float32) : tensor)) << name << copies[i].name;
    }
  }

  ScratchFolder folder;
};

TEST_F(TensorFiles, EachDtypeShapeAndViewComesBackInOrder) {
  NamedTensors tensors;
  Draw draw;
  for (const DType dtype :
       {boolean, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64, complex64}) {
    const Tensor x = draw.reals({3, 1, 5}, 0, 3).to(dtype);
    for (const Tensor& view : {x, x(1, 0, 2), x(Slice(0, 0)), x.transpose(0, 2), expand(x, {3, 2, 5})}) {
      tensors.push_back({"größe/\"" + std::to_string(tensors.size()) + "\"\n.npy", view});
      expect_round_trip("one.npy", {{"one", view}});
    }
  }
  for (const NamedTensors& some : {tensors, NamedTensors()}) {
    expect_round_trip("all.safetensors", some, {.metadata = {{"a \"key\"", "a\nvalue"}}});
    expect_round_trip("all.pt", some);
    expect_round_trip("stored.npz", some);
    expect_round_trip("small.npz", some, {.compress = true});
  }
  EXPECT_EQ(read_metadata(path("all.safetensors")), (Metadata{{"a \"key\"", "a\nvalue"}}));
}

TEST_F(TensorFiles, AreWrittenAsTheirFormatsSay) {
  write_tensor(path("x.npy"), tensor({258}, {int32}));
  const std::string header = "{'descr': '<i4', 'fortran_order': False, 'shape': (1,), }";
  EXPECT_EQ(folder.read("x.npy"), npy_with_header(header + std::string(60, ' ') + '\n', "\2\1\0\0"s));
  write_tensors(path("x.safetensors"), {{"b", tensor({true})}, {"i", scalar(258, {int32})}});
  EXPECT_EQ(folder.read("x.safetensors"), safetensors("{'__metadata__':{'format':'pt'},"
                                                      "'b':{'dtype':'BOOL','shape':[1],'data_offsets':[4,5]},"
                                                      "'i':{'dtype':'I32','shape':[],'data_offsets':[0,4]}}      ",
                                                      "\2\1\0\0\1"s));
}

TEST_F(TensorFiles, NarrowIntegersAreWidenedFromEitherByteOrder) {
  EXPECT_TRUE(same_bits(read(npy("'|i1'", "2,", "\x01\xFF")), tensor({1, -1}, {int8})));
  EXPECT_TRUE(same_bits(read(npy("'>i2'", "2,", "\x01\x02\xFF\xFE")), tensor({258, -2}, {int16})));
  EXPECT_TRUE(same_bits(read(npy("'<u2'", "2,", "\x01\x02\xFF\xFF")), tensor({513, 65535}, {int32})));
  EXPECT_TRUE(same_bits(read(npy("'<u4'", "", "\xFF\xFF\xFF\xFF")), scalar(0xFFFFFFFFLL)));
  EXPECT_TRUE(same_bits(read(npy("'>u8'", "", "\x7F" + std::string(7, '\xFF'))), scalar(INT64_MAX)));
  EXPECT_TRUE(same_bits(read(npy("'|b1'", "2,", "\xFF\0"s)), tensor({true, false})));
  EXPECT_TRUE(same_bits(read(npy("'>f2'", "", "\x3E\0"s)), scalar(1.5, {float16})));
  EXPECT_TRUE(same_bits(read(npy("'<V2'", "", "\xC0\x3F")), scalar(1.5, {bfloat16})));
  expect_refusal(npy("'<u8'", "", std::string(8, '\xFF')), "too large for int64");
}

TEST_F(TensorFiles, NpyHeadersMayHaveAnyVersionOrSpelling) {
  for (const char version : {1, 2, 3}) {
    const std::string header = R"({"shape":(1L , 2L),'fortran_order' :True, 'descr':"u1"})";
    EXPECT_TRUE(same_bits(read(npy_with_header(header, "\1\2", version)), tensor({{1, 2}}, {uint8})));
  }
}

TEST_F(TensorFiles, LargeFilesNeedNoSecondCopy) {
  const Tensor x = Draw().integers({3, 401, 1001}, 128).to(int32);
  const std::vector<uint8_t> by_columns = x.permute({2, 1, 0}).to_vector<uint8_t>();
  folder.write("columns.npy", npy("'|i1'", "3, 401, 1001", {by_columns.begin(), by_columns.end()}, "True"));
  write_tensor(path("x.safetensors"), clone(x.transpose(0, 2)).transpose(0, 2));
  write_tensor(path("x.npz"), x);
  for (const char* name : {"columns.npy", "x.safetensors", "x.npz"}) {
    release_pool();
    const int64_t before = pool_bytes();
    const Tensor copy = read_tensor(path(name));
    EXPECT_LT(pool_bytes() - before, 1.5 * 4 * x.numel()) << name;
    EXPECT_TRUE(copy.is_contiguous() && equal(copy, x)) << name;
  }
  const Tensor target = zeros(x.shape(), {float64});
  release_pool();
  const int64_t before = pool_bytes();
  load_state({{"x", target}}, path("x.safetensors"));
  EXPECT_LT(pool_bytes() - before, 0.5 * 4 * x.numel());
  EXPECT_TRUE(equal(target, x.to(float64)));
}

TEST_F(TensorFiles, TheFirstBytesTellTheFormat) {
  // These lengths start as a pickle, a gzip stream and an IDX file do.
  for (const size_t length : {0x280, 0x8B1F, 0x80000}) {
    std::string header = "{'__metadata__': null, " + member("x", "I16", "", "0, 2") + "}";
    header.resize(length, ' ');
    EXPECT_EQ(read(safetensors(header, "\xFE\xFF")).item<int>(), -2);
  }
  const NamedTensors labels = read_tensors(folder.write("labels-idx1-ubyte.gz", "\0\0\x08\1\0\0\0\1{"s));
  EXPECT_EQ(tensor_named(labels, "labels-idx1-ubyte").item<int>(), '{');
  EXPECT_THAT(error_of([&] { tensor_named(labels, "x"); }), HasSubstr("'x' among [labels-idx1-ubyte]"));
  expect_refusal("<!DOCTYPE html>", "it starts with '<!DOCTYPE html>'");
  EXPECT_THAT(error_of([&] { read_tensors("/dev/null"); }), HasSubstr("not a regular file"));
}

TEST_F(TensorFiles, AFileCutAnywhereIsRefused) {
  for (const char* name : {"x.npy", "x.npz", "x.pt", "x.safetensors"}) {
    write_tensor(path(name), ones(3));
    const std::string bytes = folder.read(name);
    for (size_t size = 0; size < bytes.size(); ++size) expect_refusal(bytes.substr(0, size), "is cut off");
  }
}

TEST_F(TensorFiles, NoChangedByteCrashesOrFoolsAChecksum) {
  const Tensor x = Draw().reals({2, 3});
  for (const std::string name : {"x.npy", "x.safetensors", "x.npz", "small.npz", "x.pt"}) {
    write_tensor(path(name), x, {.compress = name == "small.npz"});
    const std::string bytes = folder.read(name);
    for (size_t i = 0; i < bytes.size(); ++i) {
      std::string changed = bytes;
      changed[i] ^= 1 << i % 8;
      Tensor copy;
      const std::string error = error_of([&] { copy = read(changed); });
      if (!copy.defined()) {
        EXPECT_THAT(error, StartsWith(path("file: ")));
      } else if (name.ends_with(".npz") || name.ends_with(".pt")) {
        EXPECT_TRUE(same_bits(copy, x)) << name << i;
      }
    }
  }
}

TEST_F(TensorFiles, NamesWhatIsWrongWithANpyHeader) {
  for (const char* descr : {"'<U3'", "'<c32'", "'|O'", "'<f16'", "'|V2'", "''", "[('a', '<f4')]"}) {
    expect_refusal(npy(descr, "", "ab"), "unsupported");
  }
  expect_refusal(npy("'|u1'", "1,", "ab"), "more bytes than shape [1]");
  expect_refusal(npy("'|u1'", "1048576, 1048576", "ab"), "1099511627776 bytes, but only 2");
  expect_refusal(npy("'|u1'", "4294967296, 4294967296, 0", ""), "too large");
  expect_refusal(npy("'|u1'", "1, 1, 1, 1, 1, 1, 1, 1, 1", "a"), "rank 9");
  expect_refusal(npy("'|u1'", "-1,", ""), "expected a size");
  expect_refusal(npy_with_header("{'descr': '|u1'}", "a"), "lacks");
  expect_refusal(npy_with_header("{}", "", 4), "version 4");
}

TEST_F(TensorFiles, NamesWhatIsWrongWithASafetensorsHeader) {
  const auto after_a = [](const std::string& second) {
    return safetensors("{" + member("a", "U8", "2", "0, 2") + ", " + second + "}", "abcd");
  };
  expect_refusal(after_a(member("b", "U8", "3", "1, 4")), "tensor 'b': overlaps tensor 'a'");
  expect_refusal(after_a(member("b", "U8", "1", "3, 4")), "gap of 1 bytes");
  expect_refusal(after_a(member("b", "U8", "1", "2, 3")), "holds 4 bytes of data, but its tensors take only 3");
  expect_refusal(after_a(member("b", "F32", "2", "2, 4")), "F32[2] takes 8 bytes");
  expect_refusal(after_a(member("b", "U8", "1099511627776", "2, 1099511627778")), "is cut off");
  expect_refusal(after_a(member("b", "F8_E8M0", "2", "2, 4")), "unsupported dtype F8_E8M0");
  expect_refusal(after_a(member("b", "F8_E8M0", "2", "4, 2")), "must be a start and an end");
  expect_refusal(after_a(member("b", "U8", "-2", "2, 4")), "its shape must be");
  expect_refusal(after_a(member("a", "U8", "2", "2, 4")), "two tensors named 'a'");
  expect_refusal(after_a("'b': [1]"), "has no dtype");
  expect_refusal(after_a("'__metadata__': {'epoch': 1}"), "metadata");
  expect_refusal(after_a("'b"), "no JSON");
  expect_refusal(safetensors(" []", ""), "no JSON object");
  expect_refusal(length_field(size_t{1} << 62, 8) + "{}", "the header should take 4611686018427387904 bytes");
}

TEST_F(TensorFiles, LoadingNeedsNoCounterOfBatches) {
  const nn::Sequential saved{nn::BatchNorm1d(2), nn::Sequential{nn::Linear(2, 2), nn::BatchNorm1d(2)}};
  NamedTensors weights;
  for (const auto& [name, tensor] : saved.state()) {
    if (is_floating(tensor.dtype())) weights.push_back({"net." + name, tensor + 1});
  }
  write_tensors(path("weights.npz"), weights);
  const Tensor counter = tensor_named(saved.state(), "1.1.num_batches_tracked");
  counter.copy_from(5);
  EXPECT_TRUE(load_state(saved.state(), path("weights.npz"), {.prefix = "net."}).missing.empty());
  EXPECT_EQ(counter.item<int>(), 5);
  EXPECT_TRUE(same_bits(tensor_named(saved.state(), "1.1.running_var"), full(2, 2.0)));

  EXPECT_TRUE(copy_state({{"num_batches_tracked", counter}}, {}).missing.empty());
  EXPECT_THAT(error_of([&] { copy_state({{"my_num_batches_tracked", counter}}, {}); }), HasSubstr("is missing"));
}

TEST_F(TensorFiles, AnEntryThatCannotBeReadMattersOnlyIfItIsWanted) {
  const std::string odd_members[] = {member("odd", "F8_E8M0", "8", "1, 9"), member("odd", "F8_E8M0", "8", "1, 9"),
                                     member("odd", "F4", "16", "1, 9"), member("odd", "U64", "1", "1, 9"),
                                     member("odd", "F64", "1, 1, 1, 1, 1, 1, 1, 1, 1", "1, 9")};
  std::vector<std::string> files;
  for (const std::string& odd : odd_members) {
    files.push_back(
        safetensors("{" + member("net.w", "U8", "1", "0, 1") + ", " + odd + "}", "\7" + std::string(8, '\xFF')));
  }
  // A member's checksum is looked at only once its header has been accepted.
  write_tensors(path("plain.npz"), {{"net.w", tensor({7})}, {"odd", ones(1 << 10)}});
  for (const char* descr : {"'<U1'", "'|O' ", "[('a'"}) {
    std::string archive = folder.read("plain.npz");
    files.push_back(archive.replace(archive.find("'<f4'"), 5, descr));
  }
  for (const std::string& bytes : files) {
    const std::string file = folder.write("file", bytes);
    const Tensor w = zeros(1);
    const NamedTensors both{{"net.w", w}, {"odd", zeros(1)}};
    EXPECT_THAT(error_of([&] { load_state(both, file, {.strict = false}); }),
                AllOf(HasSubstr("'odd"), ::testing::ContainsRegex("unsupported|too large|rank 9")));
    EXPECT_THAT(error_of([&] { load_state({{"net.w", w}}, file); }), HasSubstr("odd is extra"));
    EXPECT_EQ(w.item<int>(), 0);
    EXPECT_EQ(load_state({{"net.w", w}}, file, {.strict = false}).extra, std::vector<std::string>{"odd"});
    EXPECT_EQ(w.item<int>(), 7);
    w.copy_from(0);
    load_state({{"w", w}}, file, {.prefix = "net."});
    EXPECT_EQ(w.item<int>(), 7);
    EXPECT_TRUE(read_metadata(file).empty());
  }
}

TEST_F(TensorFiles, FloatsOfEightBitsAreWidened) {
  const auto widened = [&](const std::string& dtype, const std::string& bytes) {
    const std::string size = std::to_string(bytes.size());
    return read(safetensors("{" + member("x", dtype, size, "0, " + size) + "}", bytes));
  };
  EXPECT_TRUE(same_bits(widened("F8_E4M3", "\x80\x01\x07\x08\xBC\x7E"),
                        tensor({-0.0, 0x1p-9, 0x7p-9, 0x1p-6, -1.5, 448.0}, {float16})));
  EXPECT_TRUE(std::isnan(widened("F8_E4M3", "\x7F").item<float>()));
  EXPECT_TRUE(same_bits(widened("F8_E5M2", "\x01\xBE\x7C"), tensor({0x1p-16, -1.5, INFINITY}, {float16})));
}

TEST_F(TensorFiles, AWriteThatIsRefusedLeavesNothing) {
  const auto refusal = [&](const std::string& name, const NamedTensors& tensors, const WriteOptions& options = {}) {
    return error_of([&] { write_tensors(path(name), tensors, options); });
  };
  const NamedTensor x{"x", ones(1)};
  EXPECT_THAT(refusal("x.h5", {x}), HasSubstr("must end in"));
  EXPECT_THAT(refusal("x.pt", {x}, {.shard_bytes = 4}), HasSubstr("only a folder"));
  EXPECT_THAT(refusal("x.npy", {x, {"y", ones(1)}}), HasSubstr("one tensor, not 2"));
  EXPECT_THAT(refusal("x.npz", {x, x}), HasSubstr("two tensors named 'x'"));
  EXPECT_THAT(refusal("x.npz", {{"x", Tensor()}}), HasSubstr("undefined"));
  EXPECT_THAT(refusal("x.npz", {x}, {.metadata = {{"a", "b"}}}), HasSubstr("metadata"));
  EXPECT_THAT(refusal("x.npz", {{std::string(65532, 'a'), ones(1)}}), HasSubstr("the limit for a name is 65531"));
  EXPECT_THAT(refusal("x.npz", {{"__MACOSX/a", ones(1)}}), HasSubstr("starts with __MACOSX/"));
  EXPECT_THAT(refusal("x.safetensors", {{"__metadata__", ones(1)}}), HasSubstr("__metadata__"));
  for (const std::string name : {"x.npz", "x.pt", "x.safetensors"}) {
    EXPECT_THAT(refusal(name, {{"\xFF", ones(1)}}), StartsWith(path(name) + ": cannot hold"));
    EXPECT_THAT(refusal("absent/" + name, {x}), AllOf(StartsWith(path("absent/" + name)), HasSubstr("No such file")));
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST_F(TensorFiles, NamesMayBeAsLongAsTheirFormatsAllow) {
  expect_round_trip(std::string(251, 'a') + ".npz", {{std::string(65531, 'b'), ones(1)}});
}

TEST_F(TensorFiles, AShortageOfMemoryNamesTheFile) {
  for (const std::string name : {"x.npy", "x.npz", "x.pt", "x.safetensors"}) {
    write_tensor(path(name), zeros(1 << 20));
    release_pool();
    set_pool_limit(pool_bytes() + (1 << 20));
    EXPECT_THAT([&] { read_tensor(path(name)); }, ::testing::ThrowsMessage<OutOfMemory>(StartsWith(path(name))));
    set_pool_limit(no_pool_limit);
  }
}

TEST_F(TensorFiles, AReplacedFileKeepsItsLinkAndPermissions) {
  namespace fs = std::filesystem;
  fs::permissions(folder.write("real", ""), fs::perms::owner_all);
  fs::create_symlink("real", path("link.npy"));
  write_tensor(path("link.npy"), scalar(7));
  EXPECT_EQ(read_tensor(path("real")).item<int>(), 7);
  EXPECT_EQ(fs::status(path("real")).permissions(), fs::perms::owner_all);
}

TEST_F(TensorFiles, ADecimalCommaChangesNothing) {
  struct Comma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  const NamedTensors tensors{{"x", Draw().reals(1234)}};
  for (const char* name : {"x.npy", "x.npz", "x.safetensors"}) {
    write_tensors(path(name), tensors);
    const std::string plain = folder.read(name);
    const std::locale before = std::locale::global({std::locale(), new Comma});
    expect_round_trip(name, tensors);
    std::locale::global(before);
    EXPECT_EQ(folder.read(name), plain);
  }
}

}  // namespace
}  // namespace topcell::testing

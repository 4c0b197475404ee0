#include <gmock/gmock.h>

#include <filesystem>

#include "interop/stored_array.h"
#include "interop/zip_archive.h"
#include "tests/support/pickles.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/tensors.h"

namespace topcell::testing::pickles {
namespace {

using formats::ZipLayout;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using ::testing::ThrowsMessage;

std::string repeated(const std::string& piece, size_t count) {
  std::string all;
  while (count-- > 0) all += piece;
  return all;
}

class TorchFiles : public ::testing::Test {
 protected:
  /// A zip archive whose one storage is `elements`.
  std::string archive(const std::string& object, ZipLayout layout = ZipLayout::stored, const char* order = "little") {
    formats::write_zip(file, {{"m/data.pkl", whole(object)}, {"m/byteorder", order}, {"m/data/0", "", elements}},
                       layout);
    return file;
  }
  std::string legacy(const std::string& object) {
    return folder.write("weights.any", legacy_file(object, elements.numel(), formats::bytes_of(elements)));
  }
  std::vector<std::string> names(const std::string& object) {
    std::vector<std::string> found;
    for (const NamedTensor& entry : read_tensors(archive(object))) found.push_back(entry.name);
    return found;
  }
  void expect_refusal(const std::string& object, const std::string& cause) {
    EXPECT_THAT(error_of([&] { read_tensors(archive(object)); }), AllOf(StartsWith(file + ": "), HasSubstr(cause)));
  }

  ScratchFolder folder;
  const std::string file = folder.path() + "/weights.any";
  Tensor elements = arange(6.0);
  const std::string row = strided(storage(6), 0, 6, 1);
};

TEST_F(TorchFiles, ContainersGiveDottedNamesAndOtherObjectsAreSkipped) {
  const std::string ordered = global("collections", "OrderedDict");
  const std::string parameter = call(global("torch._utils", "_rebuild_parameter"), row + "\x88N");
  const std::string subclass = call(global("torch._tensor", "_rebuild_from_type_v2"),
                                    global("torch._utils", "_rebuild_tensor_v2") + global("net", "Sub") +
                                        tuple(storage(6) + integer(0) + integers(6) + integers(1)) + "}");
  EXPECT_THAT(names(dict(text("state") + dict(integer(-3) + tuple("N" + parameter) + "N" + subclass) +  //
                         text("new") + call(ordered, "") + text("w") + row + 's' + dict(text("x") + row) + 'b' +
                         text("old") + call(ordered, list(list(text("w") + row))) +             //
                         text("named") + global("net", "Pair") + tuple("K\1" + row) + '\x81' +  //
                         text("settings") + instance("Settings", text("w") + row) +             //
                         text("loss") + instance("Loss", text("_modules") + "}") +              //
                         text("others") + list("G12345678\x8f(K\1\x90" + text(std::string(70'000, 'a')) + storage(6)))),
              ElementsAre("state.-3.1", "state.#1", "new.w", "old.w", "named.1"));
  EXPECT_THAT(names(row), ElementsAre("weights"));
  EXPECT_THAT(names(call(global("torch.return_types", "topk"), tuple(row + row) + "}")), ElementsAre("0", "1"));
  EXPECT_THAT(names(call(global("collections", "Counter"), dict(text("w") + row))), ElementsAre("w"));
  EXPECT_THAT(names("]q\1(h\1" + row + 'e'), ElementsAre("1")) << "a list that holds itself";
  const std::string protocol_4 = "\x95" + std::string(8, '\0') +
                                 "\x8c\x0b"
                                 "collections\x94\x8c\x0bOrderedDict\x94\x93)Rh\1";
  EXPECT_THAT(names(protocol_4 + row + 's'), ElementsAre("OrderedDict"));
}

TEST_F(TorchFiles, NothingInAPickleIsRun) {
  const std::string witness = folder.path() + "/witness";
  EXPECT_THAT(names(list(call(global("os", "mkdir"), text(witness)) + row)), ElementsAre("1"));
  EXPECT_FALSE(std::filesystem::exists(witness));
}

TEST_F(TorchFiles, AnyViewIsReadFromEitherContainer) {
  elements = arange(400'000.0);
  Draw draw;
  for (int round = 0; round < 60; ++round) {
    Ints shape, strides;
    Tensor expected = scalar(round);
    for (uint64_t dim = draw.bits() % 4; dim > 0; --dim) {
      constexpr int64_t steps[] = {0, 1, 1, 2, 5, 7, 600, 19'000};
      shape.push_back(draw.bits() % 8);
      strides.push_back(steps[draw.bits() % std::size(steps)]);
      expected = expected.unsqueeze(-1) + arange(shape.end()[-1]) * strides.end()[-1];
    }
    const std::string object = strided(storage(400'000), round, shape, strides);
    const Tensor found = read_tensor(round % 2 ? archive(object) : legacy(object));
    EXPECT_TRUE(found.is_contiguous() && same_bits(found, expected.to(float32))) << shape << strides;
  }
  const Tensor target = zeros({400, 500}, {float64}).transpose();
  load_state({{"weights", target}},
             archive(strided(storage(400'000), 1, {500, 400}, {2, 1000}), ZipLayout::compressed));
  EXPECT_TRUE(equal(target, elements.reshape({400, 1000})(Slice(), Slice(1, 1000, 2)).transpose().to(float64)));
}

TEST_F(TorchFiles, TiedNamesShareOneTensor) {
  const NamedTensors tensors = read_tensors(archive(list(row + row + strided(storage(6), 0, 5, 1))));
  EXPECT_EQ(tensors[0].tensor.id(), tensors[1].tensor.id());
  EXPECT_NE(tensors[0].tensor.id(), tensors[2].tensor.id());
  write_tensors(file + ".pt", tensors);
  const NamedTensors copies = read_tensors(file + ".pt");
  EXPECT_EQ(copies[0].tensor.id(), copies[1].tensor.id());
}

TEST_F(TorchFiles, DtypesSignsAndByteOrders) {
  const auto flagged = [](const char* name) { return dict(text(name) + "\x88"); };
  const std::string complex = storage(3, "ComplexFloatStorage");
  const auto parts = [&](const std::string& object) {
    return from_memory(formats::bytes_of(read_tensor(archive(object))).data(), 2, float32, 2);
  };
  EXPECT_TRUE(same_bits(parts(strided(complex, 1, 1, 1, flagged("conj"))), tensor({2.0, -3.0})));
  EXPECT_TRUE(same_bits(parts(strided(complex, 1, 1, 1, flagged("neg"))), tensor({-2.0, -3.0})));
  EXPECT_TRUE(same_bits(parts(strided(storage(6), 1, 2, 2, flagged("neg"))), tensor({-1.0, -3.0})));

  elements = tensor({1, 2, 255, 254}, {uint8});
  const auto untyped = [](const char* dtype) {
    return strided(storage(4, "UntypedStorage"), 0, 2, 1, global("torch", dtype), "_rebuild_tensor_v3");
  };
  EXPECT_TRUE(same_bits(read_tensor(archive(untyped("uint16"))), tensor({513, 65279}, {int32})));
  EXPECT_TRUE(same_bits(read_tensor(archive(strided(storage(2, "ShortStorage"), 0, 2, 1), ZipLayout::stored, "big")),
                        tensor({258, -2}, {int16})));
  expect_refusal(untyped("bits16"), "unsupported dtype bits16");
  expect_refusal(call(global("torch._utils", "_rebuild_sparse_tensor"), ""), "no plain dense tensor");
}

TEST_F(TorchFiles, AWholeModuleIsRefusedWithAdvice) {
  const std::string module = instance("Net", text("_parameters") + dict(text("w") + row) + text("_modules") + "}");
  const auto advises = ThrowsMessage<PickleError>(AllOf(StartsWith(file), HasSubstr("Net"), HasSubstr("state_dict")));
  EXPECT_THAT([&] { read_tensors(archive(module)); }, advises);
  EXPECT_THAT([&] { read_tensors(legacy(module)); }, advises);

  archive(dict(text("ema") + module + text("model") + dict(text("w") + row)));
  const Tensor w = zeros(6);
  EXPECT_THAT([&] { read_tensors(file); }, advises);
  EXPECT_THAT(([&] { load_state({{"w", w}}, file, {.prefix = "ema."}); }), advises);
  load_state({{"w", w}}, file, {.prefix = "model."});
  EXPECT_TRUE(same_bits(w, elements));
}

TEST_F(TorchFiles, NamesWhatIsDamaged) {
  expect_refusal(dict(text("w") + strided(storage(6), 1, 6, 1)), "tensor 'w': reaches beyond its storage of 6");
  expect_refusal(strided(storage(6), INT64_MAX, {3, 3}, {INT64_MAX, INT64_MAX}), "reaches beyond");
  expect_refusal(strided(storage(6), 5, 2, -1), "its strides must be");
  expect_refusal(strided(storage(6), 0, {2, 3}, 1), "differ in length");
  expect_refusal(strided(storage(7), 0, 1, 1), "should take 28 bytes, but has 24");
  expect_refusal(strided(storage(-1), 0, 1, 1), "without a proper key and size");
  expect_refusal(strided("N", 0, 1, 1), "without a proper key and size");
  expect_refusal(dict(text("a.b") + row + text("a") + dict(text("b") + row)), "two tensors named 'a.b'");
  expect_refusal("(R", "lacks its operands");
  expect_refusal("h\1", "a reference to no object");
  expect_refusal("Nr\xff\xff\xff\x7f", "out of order");
  expect_refusal("\xff", "unknown operation 0xff");
  expect_refusal("\x8d" + std::string(8, '\x7f'), "is cut off");
  formats::write_zip(file, {{"m/data.pkl", whole(row)}}, ZipLayout::stored);
  EXPECT_THAT(error_of([&] { read_tensors(file); }), HasSubstr("storage '0' is missing"));

  const std::string bytes = legacy_file(row, 6, formats::bytes_of(elements));
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THAT(error_of([&] { read_tensors(folder.write("cut", bytes.substr(0, size))); }),
                HasSubstr("cut: is cut off"));
  }
}

TEST_F(TorchFiles, ADamagedElementIsFoundBeforeAnythingIsLoaded) {
  write_tensors(file + ".pt", {{"a", ones(4)}, {"b", full(4, 'x', {uint8})}});
  std::string bytes = folder.read("weights.any.pt");
  const size_t elements_of_b = bytes.find("xxxx");
  EXPECT_EQ(elements_of_b % 64, 0U);
  bytes[elements_of_b] = 'y';
  const NamedTensors targets{{"a", zeros(4)}, {"b", zeros(4)}};
  EXPECT_THAT(error_of([&] { load_state(targets, folder.write("changed", bytes)); }), HasSubstr("is damaged"));
  EXPECT_TRUE(same_bits(targets[0].tensor, zeros(4)));
}

TEST_F(TorchFiles, ASmallPickleCannotAskForMuch) {
  const std::string doubling = repeated("2\x86", 60);
  EXPECT_THAT(names(list("]" + doubling + row)), ElementsAre("1"));
  expect_refusal(text(std::string(60'000, 'a')) + "q\1" + row + "q\2" + repeated("0}h\1h\2sq\2", 10) + doubling,
                 "names of more than");
  expect_refusal(row + repeated("\x85", 100'000), "nests more than 100 deep");
  expect_refusal(strided(storage(6), 0, {1 << 20, 1 << 20}, {0, 0}), "the file's views pass the limit");
  expect_refusal(strided(storage(6), 0, {1 << 30, 1 << 30}, {0, 0}), "too large for any tensor");
}

TEST_F(TorchFiles, LoadingIntoAnUndrawnModelTakesNoOtherMemory) {
  const auto make = [] { return nn::Sequential{nn::Linear(1000, 1000), nn::LayerNorm(1000), nn::Linear(1000, 1000)}; };
  const nn::Sequential saved = make();
  for (const std::string& path : {file + ".pt", folder.path() + "/shards/"}) {
    write_tensors(path, saved.state(), {.shard_bytes = path.ends_with('/') ? 5'000'000 : INT64_MAX});
    release_pool();
    set_pool_limit(pool_bytes() + 8'000'000 * 12 / 10);
    NamedTensors loaded;
    EXPECT_NO_THROW(load_state(loaded = nn::skip_init(make).state(), path));
    set_pool_limit(no_pool_limit);
    for (const auto& [name, tensor] : saved.state()) EXPECT_TRUE(equal(tensor_named(loaded, name), tensor)) << name;
  }
}

}  // namespace
}  // namespace topcell::testing::pickles

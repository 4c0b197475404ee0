#include <gmock/gmock.h>
#include <png.h>
#include <sys/resource.h>
#include <topcell/graph.h>

#include <cmath>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <thread>

#include "tests/support/scratch_folder.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// A protocol buffer, or one of its fields.
struct Proto {
  std::string bytes;
  uint64_t integer = 0;

  /// The `nth` field of this number.
  Proto operator()(uint64_t field, int nth = 0) const {
    size_t at = 0;
    const auto varint = [&] {
      uint64_t number = 0;
      for (int shift = 0;; shift += 7) {
        number |= uint64_t{bytes.at(at) & 0x7fU} << shift;
        if ((bytes[at++] & 0x80) == 0) return number;
      }
    };
    while (at < bytes.size()) {
      const uint64_t key = varint(), wire = key & 7, number = wire == 0 || wire == 2 ? varint() : 0;
      const size_t size = std::array<size_t, 6>{0, 8, number, 0, 0, 4}.at(wire);
      if (key >> 3 == field && nth-- == 0) return {bytes.substr(at, size), number};
      at += size;
    }
    return {};
  }
  template <class T>
  std::vector<T> as() const {
    std::vector<T> numbers(bytes.size() / sizeof(T));
    std::ranges::copy(bytes, reinterpret_cast<char*>(numbers.data()));
    return numbers;
  }
};

uint32_t bitwise_checksum(std::string_view bytes) {
  uint32_t crc = UINT32_MAX;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc & 1 ? crc >> 1 ^ 0x82f63b78 : crc >> 1;
  }
  return ~crc;
}

/// The events that follow the version. Every checksum must hold.
std::vector<Proto> events_of(const SummaryWriter& writer) {
  std::ifstream file(writer.path(), std::ios::binary);
  const auto checked = [&](size_t size) {
    Proto part{std::string(size, '\0')};
    uint32_t stored = 0;
    file.read(part.bytes.data(), std::ssize(part.bytes)).read(reinterpret_cast<char*>(&stored), sizeof(stored));
    if (std::rotl(stored - 0xa282ead8, 15) != bitwise_checksum(part.bytes)) throw Error("a record is corrupt");
    return part;
  };
  const auto next = [&] { return checked(checked(8).as<uint64_t>()[0]); };
  EXPECT_EQ(next()(3).bytes, "brain.Event:2");
  std::vector<Proto> events;
  while (file.peek() != EOF) events.push_back(next());
  return events;
}

bool marks_a_start(const Proto& event) { return event(7)(1).integer == 1; }

/// `STEP TAG`, and for a scalar `=VALUE`, of each summary.
std::vector<std::string> lines_written(const SummaryWriter& writer) {
  std::vector<std::string> lines;
  for (const Proto& event : events_of(writer)) {
    if (marks_a_start(event)) continue;
    std::ostringstream line;
    line << static_cast<int64_t>(event(2).integer) << ' ' << event(5)(1)(1).bytes;
    for (const float number : event(5)(1)(2).as<float>()) line << '=' << number;
    lines.push_back(line.str());
  }
  return lines;
}

struct Summaries : ::testing::Test {
  Proto last_value() const { return events_of(writer).back()(5)(1); }

  Tensor last_picture() const {
    const Proto stored = last_value()(4);
    const std::string png = stored(4).bytes;
    png_image image{};
    image.version = PNG_IMAGE_VERSION;
    png_image_begin_read_from_memory(&image, png.data(), png.size());
    std::vector<uint8_t> pixels(PNG_IMAGE_SIZE(image));
    EXPECT_TRUE(png_image_finish_read(&image, nullptr, pixels.data(), 0, nullptr)) << image.message;
    EXPECT_EQ(image.width, stored(2).integer);
    return tensor(pixels, {stored(1).integer, stored(2).integer, stored(3).integer});
  }

  ScratchFolder folder;
  SummaryWriter writer{folder.path() + "/runs/first"};
};

TEST_F(Summaries, ScalarsHaveTheWritersStep) {
  EXPECT_EQ(bitwise_checksum("123456789"), 0xe3069283);
  scalar_summary("größe", 0.5);
  writer.set_step(int64_t{1} << 40);
  scalar_summary("a/b", full({1, 1}, 3, {float16}));
  EXPECT_THAT(lines_written(writer), ElementsAre("0 größe=0.5", "1099511627776 a/b=3"));
}

TEST_F(Summaries, TheFirstStepTellsTensorBoardToDropWhatEarlierRunsHaveFromThereOn) {
  const auto starts_of = [](const SummaryWriter& some) {
    std::vector<uint64_t> steps;
    for (const Proto& event : events_of(some)) {
      if (marks_a_start(event)) steps.push_back(event(2).integer);
    }
    return steps;
  };
  scalar_summary("written before any step, and kept", 1);
  writer.set_step(0);
  EXPECT_THAT(starts_of(writer), ElementsAre(1));

  SummaryWriter resumed(folder.path() + "/runs/first");
  for (const int step : {40, 41, 7}) {
    resumed.set_step(step);
    scalar_summary("loss", 1);
  }
  EXPECT_THAT(starts_of(resumed), ElementsAre(40));
  EXPECT_TRUE(marks_a_start(events_of(resumed)[0]));
  EXPECT_LT(writer.path(), resumed.path());
}

TEST_F(Summaries, ATensorIsWrittenInRowMajorOrder) {
  tensor_summary("t", arange(6).reshape({2, 3}).transpose(0, 1));
  const Proto stored = last_value()(8);
  EXPECT_EQ(stored(1).integer, 9);
  EXPECT_EQ(stored(2)(2, 0)(1).integer, 3);
  EXPECT_EQ(stored(2)(2, 1)(1).integer, 2);
  EXPECT_THAT(stored(4).as<int64_t>(), ElementsAre(0, 3, 1, 4, 2, 5));
}

TEST_F(Summaries, ImagesMakeOnePictureInRowsOfEight) {
  const Tensor images = Draw().integers({10, 3, 4, 5}, 256).to(uint8);
  const Tensor grid = cat({images, zeros({6, 3, 4, 5}, {uint8})}).reshape({2, 8, 3, 4, 5}).permute({0, 3, 1, 4, 2});
  for (const Tensor& given : {images, images / 255.0}) {
    image_summary("batch", given);
    EXPECT_TRUE(same_bits(last_picture(), grid.reshape({8, 40, 3})));
  }
  image_summary("wild", tensor({-1.0, 0.2, 2.0, NAN, INFINITY}).reshape({1, 1, 1, 5}));
  EXPECT_THAT(doubles(last_picture()), ElementsAre(0, 51, 255, 0, 255));
  image_summary("none", zeros({0, 3, 4, 5}));
  EXPECT_EQ(events_of(writer).size(), 3);
}

TEST_F(Summaries, AHistogramCountsWhatIsNotFiniteApart) {
  histogram_summary("w", tensor({0.0, NAN, 64.0, -INFINITY, 1.0, NAN, 1.5}));
  const Proto stored = last_value()(5);
  std::vector<double> totals, counts(64);
  for (int field = 1; field <= 5; ++field) totals.push_back(stored(field).as<double>().at(0));
  EXPECT_THAT(totals, ElementsAre(0, 64, 4, 66.5, 4099.25));
  EXPECT_EQ(stored(6).as<double>(), doubles(arange(1, 65)));
  counts[0] = counts[63] = 1;
  counts[1] = 2;
  EXPECT_EQ(stored(7).as<double>(), counts);
  writer.set_step(1);
  histogram_summary("w", full(1, INFINITY));
  EXPECT_THAT(lines_written(writer),
              ElementsAre("0 w/nan=2", "0 w/-inf=1", "0 w", "1 w/nan=0", "1 w/+inf=1", "1 w/-inf=0", "1 w"));
}

TEST_F(Summaries, AHistogramHoldsEveryElementWhateverTheRange) {
  for (const std::vector<double>& numbers : {std::vector{-1.7e308, 1.7e308}, {0, 5e-324}, {7, 7, 7}, {}}) {
    histogram_summary("w", tensor(numbers));
    const auto limits = last_value()(5)(6).as<double>(), counts = last_value()(5)(7).as<double>();
    EXPECT_EQ(std::reduce(counts.begin(), counts.end()), numbers.size());
    EXPECT_TRUE(std::ranges::is_sorted(limits) && isfinite(tensor(limits)).sum().item<size_t>() == limits.size());
  }
}

TEST_F(Summaries, AnOccasionalOneCausesNoMiss) {
  const Tensor w = parameter(ones(2));
  const Cell train("train");
  for (int step = 0; step < 4; ++step) {
    writer.set_step(step);
    Tape tape(train);
    const Tensor loss = sum(w * step);
    if (step % 2) scalar_summary("loss" + std::to_string(step), loss);
    tape.gradient(loss, w);
  }
  EXPECT_EQ(train.stats().reused, 3);
  EXPECT_THAT(lines_written(writer), ElementsAre("1 loss1=2", "3 loss3=6"));
}

TEST_F(Summaries, AJittedFunctionWritesInOrderAtEachCallAndNotInItsGradients) {
  const auto cube = jit([](const Tensor& x) {
    scalar_summary("unused", sum(x + 1));
    for (int twice = 0; twice < 2; ++twice) scalar_summary("constant", 7);
    return sum(x * x * x);
  });
  cube(ones(1));
  writer.set_step(1);
  const Tensor x = parameter(full(3, 2.0));
  Tape tape;
  const Tensor slope = tape.gradient(cube(x), x, {.differentiable = true})[x];
  EXPECT_THAT(doubles(tape.gradient(sum(slope), x)[x]), ElementsAre(12, 12, 12));
  EXPECT_THAT(lines_written(writer),
              ElementsAre("0 unused=2", "0 constant=7", "0 constant=7", "1 unused=9", "1 constant=7", "1 constant=7"));
}

TEST_F(Summaries, ATextGraphKeepsThemThroughThePassesAndThroughPrinting) {
  const FuncGraph graph = parse_graphs(R"(topcell graph 1
    func @f(%x: float32[n, c, 2, 2]) {
      %total = sum(%x)
      %a = scalar_summary("total", %total)
      %b = tensor_summary("t", %x)
      %c = image_summary(tag="i", input=%x)
      %d = histogram_summary("h", %x)
      return %total
    })")[0];
  const FuncGraph gradient = parse_graphs(graph_text({gradient_graph(graph)}))[0];
  EXPECT_TRUE(events_of(writer).empty());
  const Tensors x = ones({1, 1, 2, 2});
  graph(x);
  jit([&](const Tensor& input) { return graph(input)[0]; })(x[0]);
  gradient(x);
  std::vector<std::string> expected;
  for (int run = 0; run < 3; ++run) expected.insert(expected.end(), {"0 total=4", "0 t", "0 i", "0 h"});
  EXPECT_EQ(lines_written(writer), expected);
}

TEST_F(Summaries, ARecomputedBlockWritesOnceAndAHookAtEachStep) {
  const Tensor w = parameter(ones(2));
  const Cell train("train");
  const auto block = [](const Tensors& x) -> Tensors {
    scalar_summary("forward", sum(x[0]));
    return 3 * x[0];
  };
  for (int step = 0; step < 2; ++step) {
    Tape tape(train);
    const Tensor watched = hook(w, [](const Tensor& gradient) {
      scalar_summary("backward", sum(gradient));
      return gradient;
    });
    tape.gradient(sum(checkpoint(block, Tensors(watched))[0]), w);
  }
  EXPECT_THAT(lines_written(writer), ElementsAre("0 forward=2", "0 backward=6", "0 forward=2", "0 backward=6"));
}

TEST_F(Summaries, GoToTheWriterThatTheThreadChoseLast) {
  SummaryWriter second(folder.path() + "/runs/first");
  scalar_summary("a", 1);
  writer.set_step(5);
  std::thread([&] {
    scalar_summary("b", 2);
    second.set_step(6);
    scalar_summary("c", 3);
  }).join();
  scalar_summary("d", 4);
  EXPECT_THAT(lines_written(writer), ElementsAre("5 b=2", "5 d=4"));
  EXPECT_THAT(lines_written(second), ElementsAre("0 a=1", "6 c=3"));
}

TEST_F(Summaries, DoNothingOnceTheWriterHasGone) {
  const std::string path = writer.path();
  const auto size = std::filesystem::file_size(path);
  std::ignore = SummaryWriter(std::move(writer));
  scalar_summary("a", 1);
  EXPECT_EQ(std::filesystem::file_size(path), size);
  EXPECT_THAT(error_of([&] { writer.set_step(1); }), HasSubstr("moved from"));
}

TEST_F(Summaries, ACellsLogGivesEachMissOnceAndAsText) {
  const Tensor w = parameter(ones(1));
  const Cell cell("a\n# b");
  for (const int rows : {2, 3, 4}) {
    const Tensor x = ones(rows);
    Tape tape(cell, x);
    tape.gradient(sum(w * x), w);
    writer.set_step(rows);
    writer.log(cell);
    if (rows == 3) {
      EXPECT_THAT(last_value()(8)(8).bytes, ::testing::StartsWith("    a\n    # b, step 2: rebuilt"));
    }
  }
  const auto lines = lines_written(writer);
  ASSERT_EQ(lines.size(), 14);
  EXPECT_THAT(std::vector(lines.begin() + 10, lines.end()),
              ElementsAre("4 a\n# b/recorded=1", "4 a\n# b/rebuilt=1", "4 a\n# b/reused=1", "4 a\n# b/interpreted=0"));
}

TEST_F(Summaries, MistakesNameTheirCauseAndWriteNothing) {
  EXPECT_EQ(error_of([] { scalar_summary("loss", ones(2)); }),
            "scalar_summary(loss, float32[2]): the value must have one element");
  EXPECT_THAT(error_of([] { image_summary("x", ones({1, 28, 28, 3})); }), HasSubstr("[n, 1 or 3, height, width]"));
  EXPECT_THAT(error_of([] { image_summary("x", ones({1, 3})); }), HasSubstr("[n, 1 or 3, height, width]"));
  EXPECT_THAT(error_of([] { scalar_summary("", 1); }), HasSubstr("the tag is empty"));
  EXPECT_THAT(error_of([] { scalar_summary("caf\xe9", 1); }), HasSubstr("UTF-8"));
  EXPECT_THAT(error_of([&] { std::ignore = SummaryWriter(writer.path()); }), HasSubstr("cannot make the folder"));
  EXPECT_TRUE(events_of(writer).empty());
}

TEST_F(Summaries, AWriteThatFailsLeavesTheFileWhole) {
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{1000, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string error = error_of([] { tensor_summary("large", ones(1000)); });
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(error, HasSubstr("cannot write to " + writer.path() + ": File too large"));
  scalar_summary("later", 1);
  EXPECT_THAT(lines_written(writer), ElementsAre("0 later=1"));
}

}  // namespace
}  // namespace topcell::testing

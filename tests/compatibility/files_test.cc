#include "checks.h"

namespace {

using namespace std::string_literals;

TEST(KeptFiles, Tensors) {
  const Folder folder;
  const tc::NamedTensors tensors{{.name = "model.w", .tensor = reals({1, 2})}, {"other", tc::scalar(3)}};
  const tc::Metadata metadata{{"note", "kept"}};
  tc::write_tensors(folder / "a.safetensors", tensors, {.metadata = metadata});
  tc::write_tensors(folder / "a.npz", tensors, {.compress = true});
  tc::write_tensor(folder / "a.npy", reals({4}));
  EXPECT_EQ(tc::read_metadata(folder / "a.safetensors"), metadata);
  EXPECT_THAT(names_in(tc::read_tensors(folder / "a.npz")), ElementsAre("model.w", "other"));
  EXPECT_TRUE(holds(tc::read_tensor(folder / "a.npy"), {4}));
  EXPECT_THROW(tc::read_tensors(folder.write("a.pt", "\x80\x02}q\0X\1\0\0\0wK\1s."s)), tc::PickleError);

  const tc::Tensor w = tc::zeros(2);
  tc::load_state({{"w", w}}, folder / "a.safetensors", {.strict = true, .prefix = "model."});
  EXPECT_TRUE(holds(w, {1, 2}));
  const tc::SkippedNames skipped =
      tc::copy_state({{"a", w}, {"b", tc::zeros(1)}}, {{"a", reals({5, 6})}, {"c", w}}, {.strict = false});
  EXPECT_TRUE(holds(w, {5, 6}));
  EXPECT_THAT(skipped.missing, ElementsAre("b"));
  EXPECT_THAT(skipped.extra, ElementsAre("c"));
}

TEST(KeptFiles, DataSets) {
  const Folder folder;
  for (const std::string part : {"train", "t10k"}) {
    folder.write(part + "-images-idx3-ubyte", "\0\0\x08\3\0\0\0\1\0\0\0\1\0\0\0\2\5\6"s);
    folder.write(part + "-labels-idx1-ubyte", "\0\0\x08\1\0\0\0\1\7"s);
  }
  EXPECT_TRUE(holds(tc::read_idx(folder / "t10k-labels-idx1-ubyte"), {7}));
  const tc::Mnist data = tc::read_mnist(folder / ".");
  EXPECT_TRUE(holds(data.train.images + data.test.labels, {12, 13}));
}

TEST(KeptFiles, Summaries) {
  const Folder folder;
  tc::SummaryWriter writer(folder / "run");
  writer.set_step(3);
  tc::scalar_summary("a_scalar", 1.5);
  tc::tensor_summary("a_tensor", counting(3));
  tc::image_summary("an_image", tc::ones({1, 1, 2, 2}));
  tc::histogram_summary("a_histogram", counting(3));
  writer.log(tc::Cell("a_cell"));
  for (const char* tag : {"a_scalar", "a_tensor", "an_image", "a_histogram", "a_cell"}) {
    EXPECT_THAT(contents(writer.path()), HasSubstr(tag));
  }
}

TEST(KeptFiles, RecordingAndProfile) {
  const Folder folder;
  const tc::Tensor w = tc::parameter(reals({1}));
  auto step = tc::value_and_grad([&] { return tc::tanh(w); }, w);
  tc::optim::SGD sgd(w);
  tc::start_recording(folder / "trace", {.steps = 2});
  tc::Profiler profiler({.max_events = 100});
  for (int i = 0; i < 3; ++i) sgd.step(step().gradients);
  profiler.stop();
  tc::stop_recording();
  EXPECT_EQ(std::ranges::count(contents(folder / "trace"), '\n'), 2);

  using Part = tc::ProfileRow::Part;
  std::set<Part> parts;
  int64_t calls = 0;
  for (const tc::ProfileRow& row : profiler.rows()) {
    parts.insert(row.part);
    if (row.part == Part::forward && row.name == "tanh") calls += row.calls;
    EXPECT_GE(row.seconds, 0);
  }
  EXPECT_EQ(calls, 3);
  EXPECT_THAT(parts, testing::IsSupersetOf({Part::backward, Part::update, Part::cache}));
  EXPECT_THAT(printed(profiler), HasSubstr(tc::name_of(Part::backward)));
  profiler.write_timeline(folder / "timeline");
  EXPECT_THAT(contents(folder / "timeline"), HasSubstr("\"tanh\""));
}

}  // namespace

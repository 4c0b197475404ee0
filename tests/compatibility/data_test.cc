#include "checks.h"

namespace {

TEST(Data, ATable) {
  const Folder folder;
  const std::string path = folder.write("t.csv", "Title\nx;y;kind\n1,5;2;dog\n3;4;cat\n");
  const tc::CsvOptions options{
      .separator = ';', .decimal = ',', .encoding = "UTF-8", .header = true, .skip_rows = tc::Ints{1}};
  const tc::Table table = tc::read_csv(path, options);
  EXPECT_EQ(table.size(), 2);
  EXPECT_THAT(table.names(), ElementsAre("x", "y", "kind"));
  EXPECT_EQ(table.position("y"), 1);
  EXPECT_TRUE(table.is_numeric("x"));
  EXPECT_TRUE(holds(table.numbers("x"), {1.5, 3}));
  EXPECT_TRUE(holds(tc::read_csv(path).numbers({"x", "y"}), {1.5, 2, 3, 4}));
  const tc::Labels kinds = table.labels("kind");
  EXPECT_TRUE(holds(kinds.indices, {1, 0}));
  EXPECT_THAT(kinds.names, ElementsAre("cat", "dog"));
}

TEST(Data, AnImageAndItsTransforms) {
  const tc::Tensor image = tc::read_image(stored("two_greys.png"), tc::ImageOptions{.channels = 1});
  EXPECT_TRUE(holds(image, {51, 255}));
  EXPECT_EQ(tc::read_png(stored("two_greys.png")).shape(), tc::Ints({3, 1, 2}));
  EXPECT_TRUE(holds(tc::vision::resize(image, 1, 1), {153}));
  EXPECT_TRUE(holds(tc::vision::center_crop(tc::vision::resize(image, 2), 1, 2), {102, 204}));
  EXPECT_TRUE(holds(tc::vision::random_flip(tc::vision::random_crop(image, 1, 2)).sum(), {306}));
  EXPECT_TRUE(holds(tc::vision::normalize(image, {0.2}, {0.5}), {0, 1.6}));
}

TEST(Data, AFolderOfClassesOnWorkers) {
  const Folder folder;
  for (const std::string name : {"cat", "dog"}) {
    std::filesystem::create_directory(folder / name);
    folder.write(name + "/a.png", contents(stored("two_greys.png")));
  }
  const tc::ImageFolder images(folder / "");
  static_assert(tc::nn::Dataset<tc::ImageFolder>);
  EXPECT_THAT(images.classes(), ElementsAre("cat", "dog"));
  EXPECT_EQ(images.size(), 2);
  EXPECT_EQ(images.name(1), "dog/a.png");
  EXPECT_TRUE(holds(images.item(1)[1], {1}));
  const tc::ImageFolder sums = images.subset({1, 0}).with_transform([](const tc::Tensor& x) { return x.sum(); });
  const auto [x, y] = *tc::nn::Loader(sums, {.batch_size = 2, .workers = 2}).begin();
  EXPECT_TRUE(holds(x, {918, 918}));
  EXPECT_TRUE(holds(y, {1, 0}));
}

}  // namespace

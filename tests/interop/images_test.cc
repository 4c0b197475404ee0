#include <gmock/gmock.h>
#include <zlib.h>

#include <filesystem>
#include <set>

#include "tests/support/image_files.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct Images : ::testing::Test {
  Tensor read(const std::string& bytes, ImageOptions options = {}) const {
    return read_image(folder.write("picture", bytes), options);
  }
  std::string refusal(const std::string& bytes) const {
    return error_of([&] { read(bytes); });
  }
  static Tensor noise(int64_t channels) { return Draw().integers({channels, 11, 14}, 256).to(uint8); }
  static double distance(const Tensor& a, const Tensor& b) {
    return max(abs(a.to(float64) - b.to(float64))).item<double>();
  }
  /// Writes an image of one grey.
  void put(const std::string& name, int grey) const {
    std::filesystem::create_directories(std::filesystem::path(folder.path() + '/' + name).parent_path());
    folder.write(name, png_file(full({1, 2, 2}, grey, {uint8})));
  }

  ScratchFolder folder;
};

TEST_F(Images, APngGivesItsColoursExactlyWhateverItsChannels) {
  const Tensor image = noise(4), colours = image(Slice(0, 3)), grey = image(Slice(0, 1));
  EXPECT_TRUE(same_bits(read(png_file(image)), colours));
  EXPECT_TRUE(same_bits(read(png_file(colours)), colours));
  EXPECT_TRUE(same_bits(read(png_file(grey)), expand(grey, {3, -1, -1})));
  EXPECT_TRUE(same_bits(read(png_file(image(Slice(0, 2))), {.channels = 1}), grey));
  const Tensor primaries = (eye(3) * 255).to(uint8).unsqueeze(1);
  EXPECT_THAT(doubles(read(png_file(primaries), {.channels = 1})), ElementsAre(76, 150, 29));
  EXPECT_THAT(error_of([&] { read(png_file(grey), {.channels = 4}); }), HasSubstr("1 or 3 channels, but not 4"));
}

TEST_F(Images, SoDoesAnInterlacedPngOfSixteenBits) {
  const Tensor colours = noise(3);
  EXPECT_TRUE(same_bits(read(deep_interlaced_png_file(colours)), colours));
}

TEST_F(Images, AJpegGivesItsColoursButForRounding) {
  const Tensor colours = noise(3), grey = noise(1);
  EXPECT_EQ(read(jpeg_file(colours)).shape(), colours.shape());
  EXPECT_LE(distance(read(jpeg_file(colours)), colours), 4);
  EXPECT_TRUE(same_bits(read(jpeg_file(colours, true)), read(jpeg_file(colours))));
  EXPECT_LE(distance(read(jpeg_file(grey)), grey), 1);
  EXPECT_LE(distance(read(jpeg_file(cat({colours, full_like(grey, 128)}))), colours * (128 / 255.0)), 3);
}

TEST_F(Images, AJpegWhoseScanHeaderEndsInZerosIsReadAsPhonesMeanIt) {
  const std::string clean = jpeg_file(noise(3));
  std::string from_phone = clean;
  const size_t last_coefficient = clean.find("\xff\xda") + 12;
  ASSERT_EQ(std::exchange(from_phone[last_coefficient], 0), 63);
  EXPECT_TRUE(same_bits(read(from_phone), read(clean)));
}

TEST_F(Images, AFileThatIsCutOffAnywhereIsRefusedByName) {
  // A PNG's last 12 bytes only mark its end.
  const std::string png = png_file(noise(3));
  for (const std::string& bytes : {png.substr(0, png.size() - 12), jpeg_file(noise(3)), jpeg_file(noise(3), true)}) {
    for (size_t size = 0; size < bytes.size(); size += 7) {
      EXPECT_THAT(refusal(bytes.substr(0, size)), HasSubstr("picture: is ")) << size;
    }
  }
  std::string changed = png;
  changed[png.size() / 2] ^= 1;
  EXPECT_THAT(refusal(changed), HasSubstr("picture: is a damaged PNG"));
  EXPECT_THAT(refusal("GIF89a"), HasSubstr("picture: is neither a PNG nor a JPEG"));
}

TEST_F(Images, AHeaderThatClaimsTooMuchIsRefusedBeforeMemoryIsTaken) {
  // The width and the height are given as two bytes each, with the high one first.
  const auto png_of_size = [](const std::string& side) {
    std::string bytes = png_file(noise(3)).replace(18, 2, side).replace(22, 2, side);
    const uint32_t checksum = crc32(0, reinterpret_cast<const Bytef*>(&bytes[12]), 17);
    for (int i = 0; i < 4; ++i) bytes[29 + i] = static_cast<char>(checksum >> (24 - 8 * i));
    return bytes;
  };
  const auto jpeg_of_size = [](const std::string& side) {
    std::string bytes = jpeg_file(noise(3));
    return bytes.replace(bytes.find("\xff\xc0") + 5, 4, side + side);
  };
  for (const std::string& bytes : {png_of_size("\x75\x30"), jpeg_of_size("\x75\x30")}) {
    EXPECT_THAT(refusal(bytes), HasSubstr("picture: has 30000 by 30000 pixels, but the limit is 134217728"));
  }
  for (const std::string& bytes : {png_of_size("\x27\x10"), jpeg_of_size("\x27\x10")}) {
    EXPECT_THAT(refusal(bytes), HasSubstr("picture: is cut off or damaged: it claims"));
  }
  const std::string path = folder.write("huge.png", png_file(noise(3)));
  std::filesystem::resize_file(path, (1 << 30) + 1);
  EXPECT_THAT(error_of([&] { read_image(path); }), HasSubstr("huge.png: has 1073741825 bytes, but the limit"));
}

TEST_F(Images, AFolderHasAClassForEachFolderAndSkipsWhatIsNoImage) {
  put("dog/rex.JPG", 30);
  put("cat/young/kit.jpeg", 20);
  put("cat/tom.png", 10);
  for (const std::string other : {"cat/._tom.png", "cat/Thumbs.db", ".cache/a.png", "dog/.old/a.png", "a.png"}) {
    put(other, 0);
  }
  const ImageFolder images(folder.path() + '/', {.channels = 1});
  EXPECT_THAT(images.classes(), ElementsAre("cat", "dog"));
  ASSERT_EQ(images.size(), 3);
  EXPECT_EQ(images.name(1), "cat/young/kit.jpeg");
  const ImageFolder sums = images.subset({2, 0}).with_transform([](const Tensor& image) { return image.sum(); });
  const auto [x, y] = *nn::Loader(sums, {.batch_size = 2}).begin();
  EXPECT_THAT(doubles(x), ElementsAre(120, 40));
  EXPECT_TRUE(same_bits(y, tensor({1, 0})));
  EXPECT_THAT(error_of([&] { images.item(3); }), HasSubstr("there is no image 3 among 3"));
}

TEST_F(Images, AFolderFollowsLinksUnlessTheyGoRound) {
  put(".store/tom.png", 10);
  put("cat/kit.png", 20);
  std::filesystem::create_directory_symlink("../.store", folder.path() + "/cat/more");
  EXPECT_EQ(ImageFolder(folder.path()).name(1), "cat/more/tom.png");
  std::filesystem::create_directory_symlink(".", folder.path() + "/cat/again");
  EXPECT_THAT(error_of([&] { ImageFolder(folder.path()); }), HasSubstr("cannot be listed"));
}

TEST_F(Images, AFolderThatIsWrongSaysWhy) {
  const auto why = [&](const std::string& name) { return error_of([&] { ImageFolder(folder.path() + name); }); };
  put("cat/tom.png", 10);
  EXPECT_THAT(why("/absent"), HasSubstr("absent: cannot be listed: No such file"));
  EXPECT_THAT(why("/cat"), HasSubstr("cat: has no folders"));
  put("dog/rex.webp", 0);
  EXPECT_THAT(why(""), HasSubstr("the class 'dog' has no .png, .jpg or .jpeg file"));
  folder.write("dog/rex.jpg", "\xff\xd8 and no more");
  nn::Loader batches(ImageFolder(folder.path()), {.batch_size = 2, .workers = 1});
  EXPECT_THAT(error_of([&] { *batches.begin(); }), ::testing::ContainsRegex("item 1 .dog/rex.jpg.*damaged"));
}

TEST(Transforms, ResizeInterpolatesAsItGrowsAndAveragesAsItShrinks) {
  const Tensor image = Draw().reals({2, 3, 5});
  const Tensor grown = interpolate(image.unsqueeze(0), {.size = {7, 11}, .mode = Interpolation::bilinear});
  EXPECT_TRUE(close_to(vision::resize(image, 7, 11), grown(0)));
  EXPECT_EQ(vision::resize(image, 4).shape(), Ints({2, 4, 6}));
  EXPECT_EQ(vision::resize(image.transpose(), 4).shape(), Ints({2, 6, 4}));
  // The weights are 3, 3 and 1 sevenths at each end.
  const Tensor line = tensor({0.0, 7.0, 15.0, 70.0}, {float64}).reshape({1, 1, 4});
  EXPECT_TRUE(close_to(vision::resize(line, 1, 2).flatten(), tensor({36.0, 262.0}, {float64}) / 7));
  EXPECT_TRUE(same_bits(vision::resize(line.to(uint8), 1, 2).flatten(), tensor({5, 37}, {uint8})));
  EXPECT_TRUE(same_bits(vision::resize(full({3, 9, 40}, 255, {uint8}), 4, 7), full({3, 4, 7}, 255, {uint8})));
}

TEST(Transforms, HaveGradientsThatACellReuses) {
  const auto transformed = [](const Tensor& image) {
    return vision::normalize(vision::center_crop(vision::resize(image, 3, 7), 2, 4), {0.5, 0.25}, {2});
  };
  const Tensor image = parameter(Draw().reals({2, 5, 4})), direction = Draw(2).reals({2, 5, 4});
  const Tensor change = sum(transformed(image + direction) - transformed(image));
  const Cell cell("train");
  for (int step = 0; step < 3; ++step) {
    Tape tape(cell);
    const Tensor gradient = tape.gradient(sum(transformed(image)), image)[image];
    EXPECT_TRUE(close_to(sum(gradient * direction), change));
  }
  EXPECT_EQ(cell.stats().reused, 2);
  EXPECT_TRUE(close_to(jit(transformed)(direction), transformed(direction)));
}

TEST(Transforms, CropsAndFlipsTakeEveryPlaceAndFollowTheSeed) {
  const Tensor image = arange(12).reshape({1, 3, 4});
  EXPECT_THAT(doubles(vision::center_crop(image, 1, 2)), ElementsAre(5, 6));
  EXPECT_THAT(doubles(vision::center_crop(image, 2, 1)), ElementsAre(2, 6));
  const auto drawn = [&] {
    manual_seed(1);
    std::vector<std::vector<double>> crops(100);
    for (auto& crop : crops) crop = doubles(vision::random_flip(vision::random_crop(image, 2, 3)));
    return crops;
  };
  std::set<std::vector<double>> expected;
  for (const double first : {0, 1, 4, 5}) {
    expected.insert({first, first + 1, first + 2, first + 4, first + 5, first + 6});
    expected.insert({first + 2, first + 1, first, first + 6, first + 5, first + 4});
  }
  const auto crops = drawn();
  EXPECT_EQ(std::set(crops.begin(), crops.end()), expected);
  EXPECT_EQ(drawn(), crops);
}

TEST(Transforms, NormalizeScalesBytesFirst) {
  const Tensor bytes = tensor({255, 51}, {uint8}).reshape({2, 1, 1});
  EXPECT_TRUE(close_to(vision::normalize(bytes, {0.5, 0.1}, {0.25, 0.1}).flatten(), tensor({2.0, 1.0}), 1e-6));
  EXPECT_THAT(doubles(vision::normalize(bytes.to(float32), {1}, {2})), ElementsAre(127, 25));
}

TEST(Transforms, NormalizeGivesBytesTheDefaultDType) {
  const Tensor bytes = full({1, 1, 1}, 51, {uint8});
  EXPECT_EQ(vision::normalize(bytes, {0}, {1}).dtype(), float32);
  const DefaultDType in_doubles(float64);
  EXPECT_THAT(doubles(vision::normalize(bytes, {0}, {1})), ElementsAre(0.2));
  EXPECT_EQ(vision::normalize(bytes.to(float32), {0}, {1}).dtype(), float32);
}

TEST(Transforms, MistakesNameTheirCause) {
  const Tensor image = zeros({3, 4, 5});
  EXPECT_THAT(error_of([] { vision::resize(zeros({4, 5}), 2); }), HasSubstr("[channels, height, width]"));
  EXPECT_THAT(error_of([&] { vision::resize(image, 0); }), HasSubstr("a size must be at least 1"));
  EXPECT_THAT(error_of([&] { vision::resize(image, INT64_MAX); }), HasSubstr("the limit is 134217728 pixels"));
  EXPECT_THAT(error_of([&] { vision::random_crop(image, 5, 5); }), HasSubstr("smaller than the crop"));
  EXPECT_THAT(error_of([&] { vision::normalize(image, {0, 0}, {1}); }), HasSubstr("one for each channel, but got 2"));
  EXPECT_THAT(error_of([&] { vision::normalize(image, {0}, {0}); }), HasSubstr("must not be 0"));
}

}  // namespace
}  // namespace topcell::testing

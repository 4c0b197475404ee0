// Times the reading of a table, for bench/table_speed.py, and an epoch whose JPEG files are decoded in the loop.

#include <fmt/format.h>
#include <topcell/topcell.h>
#include <turbojpeg.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>

namespace tc = topcell;
namespace nn = topcell::nn;

namespace {

double seconds_for(const std::function<void()>& call) {
  const auto start = std::chrono::steady_clock::now();
  call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Prints the seconds from the file to one `float32` tensor, and the sum of that.
void time_table(const std::string& path) {
  tc::Tensor numbers;
  const double seconds = seconds_for([&] {
    const tc::Table table = tc::read_csv(path);
    numbers = table.numbers(table.names());
  });
  fmt::print("{} {}\n", seconds, numbers.to(tc::float64).sum().item<double>());
}

/// Smooth colours with grain, of ImageNet's usual size, which pack about as well as a photograph.
void write_photo(const std::filesystem::path& path) {
  constexpr int height = 375, width = 500;
  const tc::Tensor colours = tc::vision::resize(tc::rand({3, 12, 16}), height, width) * 223;
  const tc::Tensor pixels = tc::contiguous((colours + 32 * tc::rand({height, width})).to(tc::uint8).permute({1, 2, 0}));
  const std::unique_ptr<void, int (*)(tjhandle)> encoder(tjInitCompress(), tjDestroy);
  unsigned long size = tjBufSize(width, height, TJSAMP_420);
  std::vector<unsigned char> jpeg(size);
  unsigned char* start = jpeg.data();
  if (tjCompress2(encoder.get(), pixels.data<uint8_t>(), width, 0, height, TJPF_RGB, &start, &size, TJSAMP_420, 90,
                  TJFLAG_NOREALLOC) != 0) {
    throw tc::Error(tjGetErrorStr2(encoder.get()));
  }
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(start), static_cast<int64_t>(size));
}

tc::Tensor augmented(const tc::Tensor& image) {
  const tc::Tensor crop = tc::vision::random_crop(tc::vision::resize(image, 128), 112, 112);
  return tc::vision::normalize(tc::vision::random_flip(crop), {0.5}, {0.25});
}

/// Prints a row of the table: the least of three times for the decoding alone, the training alone, and both.
void time_epoch(const tc::ImageFolder& images, int64_t channels) {
  nn::Sequential net{nn::Conv2d(3, channels, 3, {.stride = 2, .padding = 1}),
                     nn::ReLU(),
                     nn::Conv2d(channels, 2 * channels, 3, {.stride = 2, .padding = 1}),
                     nn::ReLU(),
                     nn::Conv2d(2 * channels, 2 * channels, 3, {.padding = 1}),
                     nn::ReLU(),
                     nn::Flatten(),
                     nn::Linear(2 * channels * 28 * 28, 2)};
  tc::optim::Adam adam(net.parameters());
  tc::Cell cell("train");
  const auto train = [&](const std::array<tc::Tensor, 2>& batch) {
    tc::Tape tape(cell, {batch[0], batch[1]});
    adam.step(tape.gradient(tc::cross_entropy(net(batch[0]), batch[1]), net.parameters()));
  };
  nn::Loader in_turn(images, {.batch_size = 16, .shuffle = true});
  nn::Loader ahead(images, {.batch_size = 16, .shuffle = true, .workers = 1});

  std::array<tc::Tensor, 2> ready;
  const auto decode_alone = [&] {
    for (const auto& batch : in_turn) ready = batch;
  };
  const auto train_alone = [&] {
    for (int64_t step = 0; step < in_turn.size(); ++step) train(ready);
  };
  const auto do_both = [&] {
    for (const auto& batch : ahead) train(batch);
  };
  double decoding = INFINITY, training = INFINITY, both = INFINITY;
  for (int round = 0; round < 3; ++round) {
    decoding = std::min(decoding, seconds_for(decode_alone));
    training = std::min(training, seconds_for(train_alone));
    both = std::min(both, seconds_for(do_both));
  }
  fmt::print("| {} | {:.2f} | {:.2f} | {:.2f} | {:.2f} |\n", channels, decoding, training, both,
             both / std::max(decoding, training));
}

/// One thread decodes and one trains. The nets are lighter than the decoding, about as heavy, and heavier.
void time_epochs(const std::filesystem::path& folder, int batches) {
  for (int i = 0; i < 16 * batches; ++i) write_photo(folder / fmt::format("{}/{}.jpg", i % 2, i));
  tc::set_thread_count(1);
  const tc::ImageFolder images = tc::ImageFolder(folder).with_transform(augmented);
  fmt::print("| Channels | Decoding, s | Training, s | Epoch, s | Epoch over the longer |\n");
  fmt::print("| --: | --: | --: | --: | --: |\n");
  for (const int64_t channels : {8, 32, 64}) time_epoch(images, channels);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 2 && words[0] == "table") {
    time_table(words[1]);
  } else if (words.size() == 3 && words[0] == "epoch") {
    time_epochs(words[1], std::stoi(words[2]));
  } else {
    fmt::print(stderr, "usage: topcell_data_speed table FILE\n       topcell_data_speed epoch NEW_FOLDER BATCHES\n");
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "topcell_data_speed: %s\n", error.what());
  return 1;
}

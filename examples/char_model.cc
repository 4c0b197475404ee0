// Trains a small transformer to predict the next character of a UTF-8 text, and then lets it write. Each step's windows
// have another length, which costs one rebuild in all.

#include <topcell/topcell.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <map>

#include "support/program.h"
#include "support/progress.h"

namespace tc = topcell;
namespace nn = topcell::nn;

constexpr int64_t context = 64, width = 64, depth = 2, batch_size = 16, steps_per_epoch = 100;

struct Text {
  std::vector<std::string> characters;
  tc::Tensor ids;
};

Text read_text(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw tc::Error(path + ": cannot be opened");
  Text text;
  std::map<std::string, int64_t> known;
  std::vector<int64_t> ids;
  for (char first = 0; file.get(first);) {
    std::string character(1, first);
    while ((file.peek() & 0xc0) == 0x80) character += static_cast<char>(file.get());  // continuation bytes
    if (first == '\0' || first == '\xff') throw tc::Error(path + ": is not UTF-8 text; save it as UTF-8");
    if (character == "\r" || character == "\ufeff") continue;  // Windows' line ends and byte-order mark
    const auto [entry, is_new] = known.emplace(character, std::ssize(known));
    if (is_new) text.characters.push_back(character);
    ids.push_back(entry->second);
  }
  if (ids.size() < 2) throw tc::Error(path + ": needs a text of at least two characters");
  text.ids = tc::tensor(ids);
  return text;
}

struct Model : nn::Module {
  explicit Model(int64_t vocabulary) : vocabulary(vocabulary) {
    for (int64_t i = 0; i < depth; ++i) {
      blocks.push_back(nn::TransformerEncoderLayer(
          width, 4, {.dim_feedforward = 4 * width, .dropout = 0, .batch_first = true, .norm_first = true}));
    }
  }

  /// Logits for `ids` of shape [batch, time], which follow `start` characters that the `caches` hold.
  tc::Tensor operator()(const tc::Tensor& ids, int64_t start = 0, nn::KeyValueCache* caches = nullptr) const {
    tc::Tensor x = tokens(ids) + tc::narrow(places.weight, 0, start, tc::size_of(ids, 1));
    for (int64_t i = 0; i < depth; ++i) x = blocks[i](x, {.is_causal = true, .cache = caches ? caches + i : nullptr});
    return head(norm(x));
  }

  int64_t vocabulary;
  nn::Embedding& tokens = add("tokens", nn::Embedding(vocabulary, width));
  nn::Embedding& places = add("places", nn::Embedding(context, width));
  nn::ModuleList<nn::TransformerEncoderLayer>& blocks = add("blocks", nn::ModuleList<nn::TransformerEncoderLayer>());
  nn::LayerNorm& norm = add("norm", nn::LayerNorm(width));
  nn::Linear& head = add("head", nn::Linear(width, vocabulary));
};

void train(const Model& model, const tc::Tensor& ids, int64_t epochs) {
  tc::optim::AdamW adamw(model.parameters(), {.lr = 5e-3});
  tc::optim::Schedule schedule(adamw, tc::optim::warmup_lr(20, tc::optim::cosine_lr(epochs * steps_per_epoch + 1)));
  const int64_t longest = std::min(context, ids.numel() - 1);
  tc::Cell cell("train");
  for (int64_t epoch = 1; epoch <= epochs; ++epoch) {
    Progress progress(epoch, epochs, steps_per_epoch);
    for (int64_t step = 0; step < steps_per_epoch; ++step) {
      const auto length = tc::randint(longest / 2 + 1, longest + 1, 1).item<int64_t>();
      const tc::Tensor windows = ids(tc::randint(0, ids.numel() - length, {batch_size, 1}) + tc::arange(length + 1));
      const tc::Tensor x = windows(tc::Slice(), tc::Slice(0, -1)), y = windows(tc::Slice(), tc::Slice(1));
      tc::Tape tape(cell, {x, y});
      const tc::Tensor loss = tc::cross_entropy(model(x).flatten(0, 1), y.flatten());
      tc::Gradients gradients = tape.gradient(loss, model.parameters());
      tc::optim::clip_grad_norm(gradients, 1);
      adamw.step(gradients);
      schedule.step();
      progress.step(loss.item<double>());
    }
  }
  std::cout << cell.explain() << cell.stats();
}

/// Feeds the model only what its caches lack. When the context is full, it starts again from the later half.
void write(const Model& model, const Text& text, int64_t length) {
  std::vector<int64_t> window{text.ids(0).item<int64_t>()};
  std::vector<nn::KeyValueCache> caches(depth);
  for (int64_t cached = 0; length > 0; --length) {
    const tc::Tensor logits = model(tc::tensor(window)(tc::new_axis, tc::Slice(cached)), cached, caches.data());
    cached = std::ssize(window);
    window.push_back(tc::multinomial(tc::softmax(logits(0, -1), 0), 1).item<int64_t>());
    std::cout << text.characters[window.back()];
    if (cached == context) {
      window.erase(window.begin(), window.end() - context / 2);
      caches.assign(depth, {});
      cached = 0;
    }
  }
  std::cout << '\n';
}

int main(int argc, char** argv) {
  std::string path;
  int64_t epochs = 10, length = 400, seed = 0;
  const std::vector<Flag> flags{{"text", &path, "A UTF-8 text file"},
                                {"--epochs", &epochs, "Rounds of 100 steps"},
                                {"--length", &length, "Characters to write"},
                                {"--seed", &seed, "Seed of everything random"}};
  return run_program(argc, argv, "Trains a transformer on a text, and samples from it.", flags, [&] {
    tc::manual_seed(seed);
    const Text text = read_text(path);
    Model model(std::ssize(text.characters));
    train(model, text.ids, epochs);
    model.eval();
    write(model, text, length);
  });
}

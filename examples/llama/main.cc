// Runs a language model of the Llama or the Qwen2 family from its Hugging Face folder, and fine-tunes it with LoRA.
// It works on token ids, and leaves text to the model's tokenizer.

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>

#include "llama/model.h"
#include "support/program.h"
#include "support/progress.h"

struct LlamaFlags {
  std::string folder;
  std::string ids;
  int64_t new_ids = 0;
  std::string dtype;
  std::string finetune;
  int64_t epochs = 3;
  int64_t rank = 8;
  double lr = 1e-3;
  int64_t longest = 512;
  std::string save;
  std::string adapters;
};

/// Commas or spaces stand between the ids, which may be in brackets as Python prints them. Messages call the text
/// `source`.
tc::Tensor parse_ids(std::string text, const std::string& source, const Config& config) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  std::ranges::replace(text, ',', ' ');
  std::vector<int64_t> ids;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    int64_t& id = ids.emplace_back(-1);
    const char* end = word.data() + word.size();
    if (std::from_chars(word.data(), end, id).ptr == end && id >= 0 && id < config.vocab_size) continue;
    throw tc::Error(source + ": each id must be a whole number from 0 to " + std::to_string(config.vocab_size - 1) +
                    ", but one is '" + word.substr(0, 40) + "'");
  }
  return tc::tensor(ids);
}

/// A line ends in LF, CR LF or CR.
std::vector<std::string> read_lines(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw tc::Error(path + ": cannot be opened");
  std::vector<std::string> lines(1);
  for (char next = 0; file.get(next);) {
    if (next == '\r' && file.peek() == '\n') continue;
    if (next == '\r' || next == '\n') {
      lines.emplace_back();
    } else {
      lines.back() += next;
    }
  }
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (lines[0].starts_with(byte_order_mark)) lines[0].erase(0, byte_order_mark.size());
  return lines;
}

/// One from each line. A line of more than `longest` ids gives several.
std::vector<tc::Tensor> read_sequences(const std::string& path, int64_t longest, const Config& config) {
  std::vector<tc::Tensor> sequences;
  int64_t number = 0;
  for (const std::string& line : read_lines(path)) {
    for (const tc::Tensor& ids : tc::split(parse_ids(line, path + ':' + std::to_string(++number), config), longest)) {
      if (ids.numel() > 1) sequences.push_back(ids);
    }
  }
  if (sequences.empty()) throw tc::Error(path + ": has no sequence of two ids or more");
  return sequences;
}

/// Refuses, before any time goes into training, a path that cannot take the adapters or that holds the model.
void require_place_for_adapters(const LlamaFlags& flags) {
  const std::filesystem::path path = std::filesystem::absolute(flags.save);
  if (flags.finetune.empty()) throw tc::Error("--save needs --finetune");
  if (path.extension() != ".safetensors" && path.extension() != ".pt") {
    throw tc::Error("--save must end in .safetensors or .pt");
  }
  if (!is_directory(path.parent_path())) throw tc::Error("--save: there is no folder " + path.parent_path().string());
  if (equivalent(path.parent_path(), flags.folder) && path.stem().string().starts_with("model")) {
    throw tc::Error("--save would take the place of the model's own weights");
  }
}

Llama load_model(const std::string& folder, const Config& config) {
  Llama model = nn::skip_init([&] { return Llama(config); });
  auto [missing, extra] = tc::load_state(model.state(), folder, {.strict = false});
  // Older files also hold the rotary frequencies.
  std::erase_if(extra, [](const std::string& name) { return name.ends_with(".inv_freq"); });
  if (!missing.empty()) throw tc::Error(folder + ": lacks the weight " + missing[0]);
  if (!extra.empty()) throw tc::Error(folder + ": has the unknown weight " + extra[0]);
  return model;
}

tc::NamedTensors adapters_of(const Llama& model) {
  tc::NamedTensors adapters = model.named_parameters();
  std::erase_if(adapters, [](const tc::NamedTensor& entry) { return !entry.tensor.is_trainable(); });
  return adapters;
}

/// Each step teaches one sequence's next ids. However the lengths change, the cell needs only a few graphs.
void finetune(const Llama& model, const LlamaFlags& flags) {
  const std::vector<tc::Tensor> sequences = read_sequences(flags.finetune, flags.longest, model.config);
  tc::Tensors adapters;
  for (const tc::NamedTensor& entry : adapters_of(model)) adapters.push_back(entry.tensor);
  tc::optim::AdamW adamw(adapters, {.lr = flags.lr});
  tc::Cell cell("finetune");
  for (int64_t epoch = 1; epoch <= flags.epochs; ++epoch) {
    Progress progress(epoch, flags.epochs, std::ssize(sequences));
    for (const int64_t index : tc::randperm(std::ssize(sequences)).to_vector<int64_t>()) {
      const tc::Tensor ids = sequences[index](tc::Slice(0, -1)), next_ids = sequences[index](tc::Slice(1));
      tc::Tape tape(cell, {ids, next_ids});
      Context context;
      const tc::Tensor loss = tc::cross_entropy(model.head(model(ids, context)), next_ids);
      tc::Gradients gradients = tape.gradient(loss, adapters);
      tc::optim::clip_grad_norm(gradients, 1);
      adamw.step(gradients);
      progress.step(loss.item<double>());
    }
  }
  std::cout << cell.stats();
}

/// Takes the likeliest id each time: `count` of them or, if that is 0, until the text ends or the context is full.
void generate(const Llama& model, const tc::Tensor& prompt, int64_t count) {
  Context context;
  const auto id_after = [&](const tc::Tensor& ids) {
    return tc::argmax(model.head(model(ids, context)(-1)), 0).item<int64_t>();
  };
  const Config& config = model.config;
  std::vector<int64_t> ids;
  const auto is_done = [&] {
    if (count > 0) return std::ssize(ids) == count;
    return std::ranges::count(config.eos_token_ids, ids.back()) > 0 ||
           context.length + 1 >= config.max_position_embeddings;
  };

  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  ids.push_back(id_after(prompt));
  const Clock::time_point first = Clock::now();
  while (!is_done()) ids.push_back(id_after(tc::tensor({ids.back()})));
  const std::chrono::duration<double> reading = first - start, writing = Clock::now() - first;

  std::printf("prompt: %.1f tokens a second\n", prompt.numel() / reading.count());
  if (ids.size() > 1) std::printf("continuation: %.1f tokens a second\n", (ids.size() - 1) / writing.count());
  for (size_t i = 0; i < ids.size(); ++i) std::cout << ids[i] << (i + 1 < ids.size() ? ',' : '\n');
}

void run_llama(const LlamaFlags& flags) {
  Config config = read_config(flags.folder);
  if (!flags.dtype.empty()) config.dtype = tc::dtype_named(flags.dtype);
  const tc::Tensor prompt = parse_ids(flags.ids, "--ids", config);
  if (prompt.numel() == 0 && flags.finetune.empty())
    throw tc::Error("give --ids to continue, or a file to --finetune on");
  if (!flags.save.empty()) require_place_for_adapters(flags);
  if (flags.new_ids < 0 || flags.epochs < 0) throw tc::Error("--new and --epochs cannot be negative");
  if (flags.rank < 1 || flags.longest < 2) throw tc::Error("--rank must be at least 1, and --longest at least 2");

  Llama model = load_model(flags.folder, config);
  if (!flags.finetune.empty() || !flags.adapters.empty()) model.adapt(flags.rank);
  if (!flags.adapters.empty()) tc::load_state(adapters_of(model), flags.adapters);
  if (!flags.finetune.empty()) finetune(model, flags);
  if (!flags.save.empty()) tc::write_tensors(flags.save, adapters_of(model));
  if (prompt.numel() > 0) generate(model, prompt, flags.new_ids);
}

int main(int argc, char** argv) {
  LlamaFlags flags;
  return run_program(
      argc, argv, "Continues a sequence of token ids with a Llama or Qwen2 model, and fine-tunes the model.",
      {{"FOLDER", &flags.folder, "A Hugging Face folder, with config.json and the weights"},
       {"--ids", &flags.ids, "The prompt, such as 5,9,2. Its greedy continuation is the last line printed"},
       {"--new", &flags.new_ids, "How many ids to add; with 0, until the model ends the text"},
       {"--dtype", &flags.dtype, "Of the matrices, in place of the folder's", {"float32", "bfloat16", "float16"}},
       {"--finetune", &flags.finetune, "First train LoRA adapters on this file, with a sequence of ids on each line"},
       {"--epochs", &flags.epochs, "Passes over that file"},
       {"--rank", &flags.rank, "Of the adapters"},
       {"--lr", &flags.lr, "The learning rate"},
       {"--longest", &flags.longest, "A longer line is cut into sequences of this many ids"},
       {"--save", &flags.save, "A .safetensors or .pt file for the trained adapters"},
       {"--adapters", &flags.adapters, "A file of adapters to start from, of the same rank"}},
      [&] { run_llama(flags); });
}

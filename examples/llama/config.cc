#include "llama/config.h"

#include <topcell/error.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

namespace {

using Json = nlohmann::json;
using topcell::Error;

Json read_json(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw Error("cannot be opened");
  return Json::parse(file);
}

bool has(const Json& object, const char* key) { return object.contains(key) && !object.at(key).is_null(); }

template <class T>
T setting(const Json& object, const char* key, const T& otherwise) {
  return has(object, key) ? object.at(key).get<T>() : otherwise;
}

int64_t size_setting(const Json& object, const char* key, int64_t otherwise = 0) {
  const int64_t size = setting(object, key, otherwise);
  if (size < 1 || size > INT32_MAX) throw Error(std::string(key) + " must be given, from 1 to 2^31 - 1");
  return size;
}

double yarn_attention_factor(const Json& rope, double factor) {
  const auto gain = [&](double strength) { return factor <= 1 ? 1 : 1 + 0.1 * strength * std::log(factor); };
  const double mscale = setting(rope, "mscale", 0.0), all_dim = setting(rope, "mscale_all_dim", 0.0);
  return setting(rope, "attention_factor", mscale != 0 && all_dim != 0 ? gain(mscale) / gain(all_dim) : gain(1));
}

/// Version 5 of transformers writes `rope_parameters`. Version 4 writes `rope_scaling` and `rope_theta`.
Rope read_rope(const Json& config, double context) {
  using enum Rope::Scaling;
  const std::map<std::string, Rope::Scaling> known{
      {"default", none}, {"linear", linear}, {"dynamic", dynamic}, {"llama3", llama3}, {"yarn", yarn}};
  const Json rope = setting(config, "rope_scaling", setting(config, "rope_parameters", Json::object()));
  const auto type = setting(rope, "rope_type", setting<std::string>(rope, "type", "default"));
  if (!known.contains(type)) throw Error("the rope type '" + type + "' is not supported");
  const Rope::Scaling scaling = known.at(type);
  const double original = scaling == dynamic ? context : setting(rope, "original_max_position_embeddings", context);
  const double factor = setting(rope, "factor", context / original);
  return {.scaling = scaling,
          .theta = setting(rope, "rope_theta", setting(config, "rope_theta", 10000.0)),
          .factor = factor,
          .original_context = original,
          .few_turns = setting(rope, scaling == yarn ? "beta_slow" : "low_freq_factor", 1.0),
          .many_turns = scaling == yarn ? setting(rope, "beta_fast", 32.0) : setting(rope, "high_freq_factor", 4.0),
          .truncate = setting(rope, "truncate", true),
          .attention_factor = scaling == yarn ? yarn_attention_factor(rope, factor) : 1};
}

std::vector<std::optional<int64_t>> read_windows(const Json& config, const std::string& family) {
  constexpr int64_t most_layers = 10'000;
  const int64_t layers = size_setting(config, "num_hidden_layers");
  if (layers > most_layers) throw Error("has more than " + std::to_string(most_layers) + " layers");
  std::vector<std::optional<int64_t>> windows(layers);
  const bool is_mistral = family == "mistral";
  if (!has(config, "sliding_window") || !(is_mistral || setting(config, "use_sliding_window", false))) return windows;
  for (int64_t layer = 0; layer < layers; ++layer) {
    const bool slides = has(config, "layer_types") ? config.at("layer_types").at(layer) == "sliding_attention"
                                                   : is_mistral || layer >= setting(config, "max_window_layers", 28);
    if (slides) windows[layer] = size_setting(config, "sliding_window");
  }
  return windows;
}

std::vector<int64_t> read_eos(const Json& config, std::vector<int64_t> otherwise) {
  if (!has(config, "eos_token_id")) return otherwise;
  const Json& ids = config.at("eos_token_id");
  return ids.is_array() ? ids.get<std::vector<int64_t>>() : std::vector{ids.get<int64_t>()};
}

Config config_from(const Json& json) {
  const auto family = setting<std::string>(json, "model_type", "llama");
  if (family != "llama" && family != "mistral" && family != "qwen2") {
    throw Error("the model type is '" + family + "', not llama, mistral or qwen2");
  }
  if (setting<std::string>(json, "hidden_act", "silu") != "silu") throw Error("hidden_act must be silu");
  if (has(json, "quantization_config")) throw Error("a quantised model is not supported");
  const int64_t width = size_setting(json, "hidden_size"), heads = size_setting(json, "num_attention_heads");
  const int64_t context = size_setting(json, "max_position_embeddings", 2048);
  const bool attention_bias = family == "llama" && setting(json, "attention_bias", false);
  Config config{
      .vocab_size = size_setting(json, "vocab_size"),
      .hidden_size = width,
      .intermediate_size = size_setting(json, "intermediate_size"),
      .num_attention_heads = heads,
      .num_key_value_heads = size_setting(json, "num_key_value_heads", heads),
      .head_dim = size_setting(json, "head_dim", width / heads),
      .max_position_embeddings = context,
      .sliding_windows = read_windows(json, family),
      .rms_norm_eps = setting(json, "rms_norm_eps", 1e-6),
      .rope = read_rope(json, context),
      .query_key_value_bias = attention_bias || family == "qwen2",
      .output_bias = attention_bias,
      .mlp_bias = family == "llama" && setting(json, "mlp_bias", false),
      .tie_word_embeddings = setting(json, "tie_word_embeddings", false),
      .eos_token_ids = read_eos(json, {}),
      .dtype = topcell::dtype_named(setting(json, "dtype", setting<std::string>(json, "torch_dtype", "float32")))};
  if (heads % config.num_key_value_heads != 0) throw Error("num_key_value_heads must divide num_attention_heads");
  if (config.head_dim % 2 != 0) throw Error("head_dim must be even");
  return config;
}

}  // namespace

Config read_config(const std::string& folder) {
  std::string path = folder + "/config.json";
  try {
    Config config = config_from(read_json(path));
    path = folder + "/generation_config.json";
    if (std::filesystem::exists(path)) config.eos_token_ids = read_eos(read_json(path), config.eos_token_ids);
    return config;
  } catch (const std::exception& error) {
    throw Error(path + ": " + error.what());
  }
}

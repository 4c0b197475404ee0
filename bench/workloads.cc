#include "bench/workloads.h"

#include <topcell/creation.h>
#include <topcell/ops.h>

#include <array>
#include <cmath>

namespace topcell::bench {
namespace {

/// SplitMix64's output for the state `seed · 2³² + counter`.
uint64_t hash(uint64_t seed, uint64_t counter) {
  uint64_t bits = (seed << 32) + counter + 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

constexpr uint64_t size_seed = 999, input_seed = 1000, target_seed = 2000, tree_seed = 3000;

int64_t size_between(int64_t least, int64_t most, int batch) {
  return least + static_cast<int64_t>(hash(size_seed, batch) % (most - least + 1));
}

template <class T>
Tensor drawn(const Ints& shape, uint64_t seed, const auto& element_from_bits) {
  Tensor result = zeros(shape, {.dtype = dtype_of<T>});
  uint64_t counter = 0;
  for (T& element : result.write<T>()) element = element_from_bits(hash(seed, counter++));
  return result;
}

/// In [-limit, limit).
Tensor reals(const Ints& shape, uint64_t seed, float limit = 1) {
  return drawn<float>(shape, seed,
                      [=](uint64_t bits) { return limit * (static_cast<float>(bits >> 40) * 0x1p-23F - 1); });
}

Tensor classes(const Ints& shape, uint64_t seed, uint64_t count) {
  return drawn<int64_t>(shape, seed, [=](uint64_t bits) { return static_cast<int64_t>(bits % count); });
}

struct Affine {
  Tensor weight;
  Tensor bias;
};

Tensor dense(const Tensor& x, const Affine& layer) { return linear(x, layer.weight, layer.bias); }
Tensor normalized(const Tensor& x, const Affine& layer) { return layer_norm(x, x.size(-1), layer.weight, layer.bias); }

/// A parameter's seed is its position, counted from 1, so the order of the calls matters.
class Builder {
 public:
  Tensor random(const Ints& shape, int64_t fan_in) {
    return keep(reals(shape, parameters_.size() + 1, 1 / std::sqrt(static_cast<float>(fan_in))));
  }
  Affine dense(int64_t in, int64_t out) { return {random({out, in}, in), random(out, in)}; }
  Affine filters(int64_t in, int64_t out) { return {random({out, in, 3, 3}, 9 * in), random(out, 9 * in)}; }
  Affine norm(int64_t width) { return {keep(ones(width)), keep(zeros(width))}; }

  Workload finish(const std::function<Tensors(int)>& batch, std::function<Tensor(const Tensors&)> loss) const {
    Workload workload{parameters_, {}, std::move(loss)};
    for (int i = 0; i < batch_count; ++i) workload.batches.push_back(batch(i));
    return workload;
  }

 private:
  Tensor keep(const Tensor& value) {
    Tensor kept = parameter(value);
    parameters_.push_back(kept);
    return kept;
  }

  Tensors parameters_;
};

std::function<Tensors(int)> labeled(const Ints& shape, int64_t labels, uint64_t class_count) {
  return [=](int i) { return Tensors{reals(shape, input_seed + i), classes(labels, target_seed + i, class_count)}; };
}

/// The cost of an op itself: 300 of them, each on 16 floats.
Workload chain() {
  Builder model;
  const Tensor inner = model.random(16, 16), outer = model.random(16, 16);
  const auto batch = [](int i) { return Tensors(reals(16, input_seed + i)); };
  return model.finish(batch, [=](const Tensors& batch) {
    Tensor state = batch[0];
    for (int link = 0; link < 75; ++link) state = state + tanh(state * inner) * outer;
    return mean(state * state);
  });
}

/// Unknown shapes: a tiny regression on 8 to 48 rows.
Workload mlp_small() {
  Builder model;
  const Affine first = model.dense(16, 64), second = model.dense(64, 64), head = model.dense(64, 1);
  const auto batch = [](int i) {
    const int64_t rows = size_between(8, 48, i);
    return Tensors{reals({rows, 16}, input_seed + i), reals({rows, 1}, target_seed + i)};
  };
  return model.finish(batch, [=](const Tensors& batch) {
    const Tensor hidden = tanh(dense(tanh(dense(batch[0], first)), second));
    return mse_loss(dense(hidden, head), batch[1]);
  });
}

/// Matrix products: the demo's net.
Workload mlp() {
  Builder model;
  const Affine first = model.dense(784, 256), second = model.dense(256, 128), head = model.dense(128, 10);
  return model.finish(labeled({128, 784}, 128, 10), [=](const Tensors& batch) {
    const Tensor hidden = relu(dense(relu(dense(batch[0], first)), second));
    return cross_entropy(dense(hidden, head), batch[1]);
  });
}

Workload cnn() {
  Builder model;
  const std::array stages = {model.filters(1, 32), model.filters(32, 64)};
  const Affine head = model.dense(64 * 7 * 7, 10);
  return model.finish(labeled({64, 1, 28, 28}, 64, 10), [=](const Tensors& batch) {
    Tensor maps = batch[0];
    for (const auto& [weight, bias] : stages) maps = max_pool2d(relu(conv2d(maps, weight, bias, {.padding = 1})), 2);
    return cross_entropy(dense(flatten(maps, 1), head), batch[1]);
  });
}

class TransformerBlock {
 public:
  static constexpr int64_t width = 128;

  explicit TransformerBlock(Builder& model)
      : attention_norm_(model.norm(width)),
        projections_(model.dense(width, 3 * width)),
        mix_(model.dense(width, width)),
        feed_norm_(model.norm(width)),
        widen_(model.dense(width, 4 * width)),
        narrow_(model.dense(4 * width, width)) {}

  Tensor operator()(Tensor x) const {
    constexpr int64_t heads = 4;
    const Tensor packed = dense(normalized(x, attention_norm_), projections_);
    const Tensors qkv =
        unbind(packed.reshape({x.size(0), x.size(1), 3, heads, width / heads}).permute({2, 0, 3, 1, 4}));
    const Tensor attended = scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], {.is_causal = true});
    x = x + dense(attended.transpose(1, 2).reshape(x.shape()), mix_);
    return x + dense(gelu(dense(normalized(x, feed_norm_), widen_)), narrow_);
  }

 private:
  Affine attention_norm_, projections_, mix_, feed_norm_, widen_, narrow_;
};

/// A causal language model, on 16 sequences whose length changes.
Workload transformer() {
  constexpr int64_t vocabulary = 256, longest = 128, width = TransformerBlock::width;
  Builder model;
  const Tensor words = model.random({vocabulary, width}, 1), places = model.random({longest, width}, 1);
  const std::array blocks = {TransformerBlock(model), TransformerBlock(model)};
  const Affine norm = model.norm(width), head = model.dense(width, vocabulary);
  const auto batch = [](int i) {
    const Ints shape = {16, size_between(16, longest, i)};
    return Tensors{classes(shape, input_seed + i, vocabulary), classes(shape, target_seed + i, vocabulary)};
  };
  return model.finish(batch, [=](const Tensors& batch) {
    Tensor x = embedding(batch[0], words) + slice(places, 0, 0, batch[0].size(1));
    for (const TransformerBlock& block : blocks) x = block(x);
    return cross_entropy(dense(normalized(x, norm), head).flatten(0, 1), batch[1].flatten());
  });
}

/// Many paths: a host loop over 10 to 49 time steps.
Workload lstm() {
  constexpr int64_t rows = 8, features = 32, width = 64;
  Builder model;
  const Affine from_input = model.dense(features, 4 * width), from_hidden = model.dense(width, 4 * width);
  const Affine head = model.dense(width, 10);
  const auto batch = [](int i) { return labeled({size_between(10, 49, i), rows, features}, rows, 10)(i); };
  return model.finish(batch, [=](const Tensors& batch) {
    Tensor hidden = zeros({rows, width}), memory = hidden;
    for (const Tensor& x : unbind(batch[0])) {
      const Tensors gates = chunk(dense(x, from_input) + dense(hidden, from_hidden), 4, 1);
      const Tensor admit = sigmoid(gates[0]), retain = sigmoid(gates[1]), reveal = sigmoid(gates[3]);
      memory = retain * memory + admit * tanh(gates[2]);
      hidden = reveal * tanh(memory);
    }
    return cross_entropy(dense(hidden, head), batch[1]);
  });
}

/// Merges the rows from `begin` to `end` in pairs, along the binary tree that `seed` picks.
Tensor fold(const Tensor& rows, int64_t begin, int64_t end, const Affine& merge, uint64_t seed) {
  const int64_t count = end - begin;
  if (count == 1) return slice(rows, 0, begin, end);
  const int64_t middle = begin + 1 + static_cast<int64_t>(hash(seed, 64 * begin + count) % (count - 1));
  return tanh(dense(cat({fold(rows, begin, middle, merge, seed), fold(rows, middle, end, merge, seed)}, 1), merge));
}

/// The cost of a miss: no step's program ever comes again.
Workload tree() {
  Builder model;
  const Affine merge = model.dense(128, 64), head = model.dense(64, 5);
  return model.finish(labeled({32, 64}, 1, 5), [=, seed = tree_seed](const Tensors& batch) mutable {
    return cross_entropy(dense(fold(batch[0], 0, 32, merge, seed++), head), batch[1]);
  });
}

}  // namespace

std::span<const NamedWorkload> workloads() {
  static constexpr NamedWorkload all[] = {{"chain", chain}, {"mlp_small", mlp_small},     {"mlp", mlp},
                                          {"cnn", cnn},     {"transformer", transformer}, {"lstm", lstm},
                                          {"tree", tree}};
  return all;
}

}  // namespace topcell::bench

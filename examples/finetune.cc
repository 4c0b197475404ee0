// Gives an image model from an ONNX file a new head, and trains it on Fashion-MNIST: the head alone for one epoch, and
// then the whole. The model declares its input, so the cell builds one graph for each stage, whatever a batch's size.

#include <topcell/onnx.h>
#include <topcell/topcell.h>

#include <cstdio>
#include <iostream>

#include "support/program.h"
#include "support/progress.h"

namespace tc = topcell;
namespace nn = topcell::nn;

struct Classifier : nn::Module {
  explicit Classifier(const std::string& path)
      : body(add("body", tc::onnx::Model(path, {.without_head = true}))),
        head(add("head", nn::Linear(feature_count(), 10))) {}

  tc::Tensor operator()(const tc::Tensor& images) const { return head(features(images)); }

  /// The size that the model fixes for [batch, channels, height, width], or else `ours`.
  int64_t input_size(int dim, int64_t ours) const {
    const auto& inputs = body.inputs();
    if (inputs.size() != 1 || inputs[0].spec.dims().size() != 4) {
      throw tc::Error("the model must have one input, of shape [batch, channels, height, width]");
    }
    const int64_t size = inputs[0].spec.dims()[dim].size;
    return size == tc::unknown ? ours : size;
  }

  /// Of uint8[n, height, width].
  tc::Tensor features(const tc::Tensor& images) const {
    const tc::Tensor grey =
        tc::interpolate(images.unsqueeze(1) / 255.0,
                        {.size = {input_size(2, 32), input_size(3, 32)}, .mode = tc::Interpolation::bilinear});
    const tc::Tensor y = body(tc::expand(grey, {-1, input_size(1, 3), -1, -1}));
    return y.rank() == 4 ? y.mean({2, 3}) : y.flatten(1);
  }

  int64_t feature_count() {
    body.eval();
    const int64_t count = features(tc::zeros({input_size(0, 1), 1, 1})).size(1);
    body.train();
    return count;
  }

  tc::onnx::Model& body;
  nn::Linear& head;
};

struct FinetuneFlags {
  std::string model;
  int64_t epochs = 3;
  int64_t images = 10000;
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::string save;
};

void finetune(const FinetuneFlags& flags) {
  Classifier net(flags.model);
  const tc::Mnist data = tc::read_mnist(flags.data);
  const auto batches_of = [&](const tc::LabeledImages& set) {
    const tc::Slice rows(0, flags.images);
    const bool is_fixed = net.input_size(0, tc::unknown) != tc::unknown;
    return nn::Loader({set.images(rows), set.labels(rows)},
                      {.batch_size = net.input_size(0, 32), .shuffle = true, .drop_last = is_fixed});
  };

  tc::optim::Adam head_adam(net.head.parameters(), {.lr = 1e-2}), body_adam(net.body.parameters(), {.lr = 3e-4});
  tc::Cell train("train");
  for (nn::Loader batches = batches_of(data.train); batches.epoch() < flags.epochs;) {
    net.body.set_trainable(batches.epoch() > 0);
    Progress progress(batches.epoch() + 1, flags.epochs, batches.size());
    for (const auto& [images, labels] : batches) {
      tc::Tape tape(train, {images, labels});
      const tc::Tensor loss = tc::cross_entropy(net(images), labels);
      const tc::Gradients gradients = tape.gradient(loss, net.parameters());
      head_adam.step(gradients);
      body_adam.step(gradients);
      progress.step(loss.item<double>());
    }
  }
  if (!flags.save.empty()) tc::write_tensors(flags.save, net.state());

  net.eval();
  double right = 0, seen = 0;
  for (const auto& [images, labels] : batches_of(data.test)) {
    right += tc::sum(tc::argmax(net(images), 1) == labels).item<double>();
    seen += labels.numel();
  }
  std::cout << train.explain() << train.stats();
  if (seen > 0) std::printf("test accuracy: %.4f\n", right / seen);
}

int main(int argc, char** argv) {
  FinetuneFlags flags;
  return run_program(argc, argv, "Gives an image model a new head, and trains it on Fashion-MNIST.",
                     {{"MODEL", &flags.model, "An ONNX file"},
                      {"--epochs", &flags.epochs, "Passes over the training images"},
                      {"--images", &flags.images, "How many to train on, and to test on"},
                      {"--data", &flags.data, "Folder of the four IDX files"},
                      {"--save", &flags.save, "A safetensors file for the trained weights"}},
                     [&] { finetune(flags); });
}

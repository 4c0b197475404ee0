// Gives an image model from an ONNX file a new head, and trains it on a folder of images or on Fashion-MNIST: the head
// alone for one epoch, and then the whole. The model declares its input, so the cell builds one graph for each stage,
// whatever a batch's size.

#include <topcell/onnx.h>
#include <topcell/topcell.h>

#include <cstdio>
#include <iostream>

#include "support/program.h"
#include "support/progress.h"

namespace tc = topcell;
namespace nn = topcell::nn;
namespace vision = topcell::vision;

struct Classifier : nn::Module {
  /// `size` is the height and the width of the images, unless the model fixes them.
  Classifier(const std::string& path, int64_t size, int64_t classes)
      : body(add("body", tc::onnx::Model(path, {.without_head = true}))),
        channels(input_size(1, 3)),
        height(input_size(2, size)),
        width(input_size(3, size)),
        head(add("head", nn::Linear(feature_count(), classes))) {}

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

  tc::Tensor features(const tc::Tensor& images) const {
    const tc::Tensor y = body(images);
    return y.rank() == 4 ? y.mean({2, 3}) : y.flatten(1);
  }

  int64_t feature_count() {
    body.eval();
    const int64_t count = features(tc::zeros({input_size(0, 1), channels, height, width})).size(1);
    body.train();
    return count;
  }

  /// Makes a `uint8` image of any size into an input. For training, the crop and the flip are random.
  tc::Tensor prepare(const tc::Tensor& image, bool is_for_training) const {
    const tc::Tensor resized = vision::resize(image, std::max(height, width) * 8 / 7);
    const tc::Tensor crop = is_for_training ? vision::random_flip(vision::random_crop(resized, height, width))
                                            : vision::center_crop(resized, height, width);
    // These are ImageNet's statistics, with which most image models were trained.
    const tc::Tensor colours =
        vision::normalize(tc::expand(crop, {3, -1, -1}), {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225});
    return channels == 3 ? colours : tc::expand(colours.mean(0, true), {channels, -1, -1});
  }

  tc::onnx::Model& body;
  const int64_t channels, height, width;
  nn::Linear& head;
};

using Batches = nn::Loader<std::array<tc::Tensor, 2>>;

struct FinetuneFlags {
  std::string model;
  std::string images;
  int64_t epochs = 3;
  int64_t size = 224;
  int64_t workers = 2;
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::string save;
};

void train_classifier(Classifier& net, const nn::Dataset auto& images, const FinetuneFlags& flags) {
  const int64_t batch_size = net.input_size(0, 32);
  const bool is_fixed = net.input_size(0, tc::unknown) != tc::unknown;
  Batches batches(images, {.batch_size = batch_size, .shuffle = true, .drop_last = is_fixed, .workers = flags.workers});
  if (batches.size() == 0) throw tc::Error("the model needs batches of " + std::to_string(batch_size) + " images");

  tc::optim::Adam head_adam(net.head.parameters(), {.lr = 1e-2}), body_adam(net.body.parameters(), {.lr = 3e-4});
  tc::Cell train("train");
  while (batches.epoch() < flags.epochs) {
    net.body.set_trainable(batches.epoch() > 0);
    Progress progress(batches.epoch() + 1, flags.epochs, batches.size());
    for (const auto& [x, labels] : batches) {
      tc::Tape tape(train, {x, labels});
      const tc::Tensor loss = tc::cross_entropy(net(x), labels);
      const tc::Gradients gradients = tape.gradient(loss, net.parameters());
      head_adam.step(gradients);
      body_adam.step(gradients);
      progress.step(loss.item<double>());
    }
  }
  std::cout << train.explain() << train.stats();
  if (!flags.save.empty()) tc::write_tensors(flags.save, net.state());
}

void score_classifier(Classifier& net, const nn::Dataset auto& images, const FinetuneFlags& flags) {
  net.eval();
  double right = 0;
  Batches batches(images, {.batch_size = net.input_size(0, 32), .workers = flags.workers});
  for (const auto& [x, labels] : batches) {
    // For a model that fixes its batch, the images of a short one are repeated.
    const int64_t count = x.size(0);
    const tc::Tensor scores = net(x(tc::arange(net.input_size(0, count)) % count));
    const tc::Tensor is_right = tc::argmax(scores(tc::Slice(0, count)), 1) == labels;
    right += is_right.sum().item<double>();
  }
  std::printf("test accuracy: %.4f\n", right / images.size());
}

/// Every fifth image is held out. They are sorted by class, so each class gives its share.
void finetune_on_folder(const FinetuneFlags& flags) {
  const tc::ImageFolder all(flags.images);
  if (all.size() < 5 || all.classes().size() < 2) throw tc::Error(flags.images + ": needs 2 classes and 5 images");
  tc::Ints training, held_out;
  for (int64_t i = 0; i < all.size(); ++i) (i % 5 == 4 ? held_out : training).push_back(i);
  std::cout << "training on " << training.size() << " images of the classes";
  for (const std::string& name : all.classes()) std::cout << " '" << name << "'";
  std::cout << '\n';

  Classifier net(flags.model, flags.size, std::ssize(all.classes()));
  const auto for_training = [&](const tc::Tensor& image) { return net.prepare(image, true); };
  const auto for_scoring = [&](const tc::Tensor& image) { return net.prepare(image, false); };
  train_classifier(net, all.subset(training).with_transform(for_training), flags);
  score_classifier(net, all.subset(held_out).with_transform(for_scoring), flags);
}

/// A dataset of your own needs no more than this.
struct FashionImages {
  int64_t size() const { return std::min<int64_t>(set.labels.numel(), 10000); }
  std::pair<tc::Tensor, tc::Tensor> item(int64_t index) const {
    return {net.prepare(set.images(index, tc::new_axis), is_for_training), set.labels(index)};
  }

  const Classifier& net;
  tc::LabeledImages set;
  bool is_for_training;
};

void finetune_on_fashion(const FinetuneFlags& flags) {
  Classifier net(flags.model, 32, 10);
  const tc::Mnist data = tc::read_mnist(flags.data);
  train_classifier(net, FashionImages{net, data.train, true}, flags);
  score_classifier(net, FashionImages{net, data.test, false}, flags);
}

int main(int argc, char** argv) {
  FinetuneFlags flags;
  return run_program(argc, argv, "Gives an image model a new head, and trains it on your images or on Fashion-MNIST.",
                     {{"MODEL", &flags.model, "An ONNX file"},
                      {"--images", &flags.images, "A folder that has a folder of PNG or JPEG files for each class"},
                      {"--epochs", &flags.epochs, "Passes over the training images"},
                      {"--size", &flags.size, "Height and width to give your images, unless the model fixes them"},
                      {"--workers", &flags.workers, "Threads that read and prepare images"},
                      {"--data", &flags.data, "Without --images, the folder of Fashion-MNIST's four IDX files"},
                      {"--save", &flags.save, "A safetensors file for the trained weights"}},
                     [&] { flags.images.empty() ? finetune_on_fashion(flags) : finetune_on_folder(flags); });
}

#pragma once

// The two classifiers, and how they are judged.

#include <topcell/topcell.h>

namespace tc = topcell;
namespace nn = topcell::nn;

inline nn::Sequential mlp() {
  return nn::Sequential{nn::Flatten(),        nn::Linear(784, 256), nn::ReLU(),
                        nn::Linear(256, 128), nn::ReLU(),           nn::Linear(128, 10)};
}

inline nn::Sequential cnn() {
  return nn::Sequential{nn::Conv2d(1, 16, 3, {.padding = 1}),
                        nn::ReLU(),
                        nn::MaxPool2d(2),
                        nn::Conv2d(16, 32, 3, {.padding = 1}),
                        nn::ReLU(),
                        nn::MaxPool2d(2),
                        nn::Flatten(),
                        nn::Linear(32 * 7 * 7, 128),
                        nn::ReLU(),
                        nn::Linear(128, 10)};
}

/// From uint8[n, 28, 28] to float32[n, 1, 28, 28], between 0 and 1.
inline tc::Tensor pixels(const tc::Tensor& images) { return images.unsqueeze(1) / 255.0; }

inline double accuracy(const nn::Sequential& net, const tc::LabeledImages& data) {
  double right = 0;
  for (const auto& [images, labels] : nn::Loader({data.images, data.labels}, {.batch_size = 500})) {
    right += tc::sum(tc::argmax(net(pixels(images)), 1) == labels).item<double>();
  }
  return right / data.labels.numel();
}

inline void log_epoch(tc::SummaryWriter& writer, const tc::Cell& train, const nn::Sequential& net,
                      const tc::LabeledImages& test) {
  writer.log(train);
  tc::scalar_summary("test accuracy", accuracy(net, test));
  for (const auto& [name, parameter] : net.named_parameters()) tc::histogram_summary("parameters/" + name, parameter);
  const tc::Tensor sample = pixels(test.images(tc::Slice(0, 256)));
  tc::image_summary("mistakes", sample(tc::argmax(net(sample), 1) != test.labels(tc::Slice(0, 256))));
}

#pragma once

// The names that the manual's fragments use without defining them. Fragments are compiled, and never linked.

#include <tbb/task_arena.h>
#include <topcell/topcell.h>

#include <cmath>
#include <filesystem>
#include <iostream>
#include <numbers>

#include "runtime/ops/elementwise.h"

namespace tc = topcell;
namespace nn = topcell::nn;

extern const tc::Tensor x, y, w, images, labels;
extern nn::Sequential net;
extern nn::Linear layer;
extern nn::Loader<std::array<tc::Tensor, 2>> batches;
extern tc::optim::Adam adam;
extern tc::Cell train;
extern const std::string path;

// A host's tensor type.
struct Array {
  explicit Array(tc::Tensor tensor);
  const tc::Tensor& backend() const;
};

// What one page alone assumes is in the namespace of its fragments.

namespace page_adapters {
extern const tc::Tensor loss, buffer;
extern tc::Tape tape;
}  // namespace page_adapters

namespace topcell::mpi {
class World;
}

namespace page_distributed {
extern tc::mpi::World world;
extern const tc::Checkpoint checkpoint;
}  // namespace page_distributed

namespace page_embedding {
void train();
void* mi_malloc_aligned(size_t bytes, size_t alignment);
void mi_free(void* block);
}  // namespace page_embedding

namespace page_formats {
struct Net : nn::Module {
  nn::Module encoder;
};
extern Net net;
extern tc::optim::Schedule schedule;
extern const int64_t epochs;
}  // namespace page_formats

namespace page_summaries {
extern int64_t step;
extern tc::SummaryWriter training, validation;
extern const double training_loss, validation_loss;
}  // namespace page_summaries

#pragma once

/// \file
/// The whole library but for `adapter.h`, `c.h`, `eigen.h`, `graph.h`, `mpi.h`, `onnx.h` and `op.h`.

#include <topcell/control_flow.h>
#include <topcell/creation.h>
#include <topcell/custom_gradient.h>
#include <topcell/distributions.h>
#include <topcell/dlpack.h>
#include <topcell/fft.h>
#include <topcell/files.h>
#include <topcell/functional.h>
#include <topcell/jit.h>
#include <topcell/linalg.h>
#include <topcell/log.h>
#include <topcell/machine.h>
#include <topcell/memory.h>
#include <topcell/nn.h>
#include <topcell/ops.h>
#include <topcell/optim.h>
#include <topcell/override.h>
#include <topcell/profiler.h>
#include <topcell/random.h>
#include <topcell/recording.h>
#include <topcell/summary.h>
#include <topcell/switches.h>
#include <topcell/table.h>
#include <topcell/tape.h>
#include <topcell/version.h>
#include <topcell/vision.h>
#include <topcell/vmap.h>
#include <topcell/wrap.h>

#include <string_view>

/// \namespace topcell::nn
/// Layers, and loaders of batches.
/// \namespace topcell::nn::init
/// Initialisers of parameters.
/// \namespace topcell::optim
/// Optimizers, and schedules of their learning rates.
/// \namespace topcell::op
/// What an author of ops needs; `op.h` is the place to start.
/// \namespace topcell::onnx
/// Models in the ONNX format.
/// \namespace topcell::mpi
/// Data-parallel training.

/// Tensors, ops, tapes and cells.
namespace topcell {

/// The version of the library that is linked, such as `0.1.0`. `TOPCELL_VERSION` is that of the headers.
std::string_view version();

}  // namespace topcell

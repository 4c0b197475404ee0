#pragma once

#include <topcell/onnx.h>

#include "tests/interop/onnx/model_files.h"
#include "tests/support/checked_cell.h"
#include "tests/support/scratch_folder.h"

namespace topcell::testing {

using onnx::Model;

class Onnx : public ::testing::Test {
 protected:
  std::string write(const ModelFile& file) const { return folder.write("m.onnx", model_bytes(file)); }
  Model load(const ModelFile& file, const onnx::ModelOptions& options = {}) const {
    return Model(write(file), options);
  }
  std::string refusal(const ModelFile& file) const {
    return error_of([&] { load(file); });
  }
  Tensor floats(const Ints& shape, double low = -1) { return draw.reals(shape, low, 1, float32); }

  ScratchFolder folder;
  Draw draw;
};

}  // namespace topcell::testing

#pragma once

// Reading data sets. A missing, cut-off or malformed file gives an `Error` with its path and the cause.

#include <topcell/tensor.h>

#include <string>

namespace topcell {

/// The tensor in an IDX file, gzipped or not. Signed 8-bit and 16-bit elements are widened to `int32`.
Tensor read_idx(const std::string& path);

/// Images as they are stored, such as `uint8[n, 28, 28]`, and their `int64[n]` labels.
struct LabeledImages {
  Tensor images;
  Tensor labels;
};

/// The two parts of a data set like MNIST.
struct Mnist {
  LabeledImages train;
  LabeledImages test;
};

/// A folder's four files, named like `train-images-idx3-ubyte` or `t10k-labels.idx1-ubyte`, with or without `.gz`.
Mnist read_mnist(const std::string& folder);

}  // namespace topcell

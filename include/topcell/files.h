#pragma once

/// \file
/// Tensor files, checkpoints and data sets; see docs/formats.md. A missing, cut-off or malformed file gives an `Error`
/// with its path and the cause. A file is written whole or not at all.

#include <topcell/random.h>
#include <topcell/state.h>

#include <functional>
#include <map>
#include <string>

namespace topcell {

/// The file is a pickle that only Python can load, such as a whole module. The message says what to save in its place.
class PickleError : public Error {
 public:
  /// With its message.
  explicit PickleError(const std::string& message) : Error(message, ErrorKind::file) {}
};

/// The text that a safetensors file holds beside its tensors.
using Metadata = std::map<std::string, std::string>;

/// The tensors of a safetensors, `torch.save`, `.npz`, `.npy` or IDX file, whatever its name, or of a Hugging Face
/// folder: contiguous, and in the file's order. One without a name takes the file's stem. Numbers that have no dtype
/// are widened. A pickle is only read as data: its dicts and lists give dotted names, and other objects are skipped.
NamedTensors read_tensors(const std::string& path);
/// The only tensor of such a file.
Tensor read_tensor(const std::string& path);
/// Empty for anything but a safetensors file.
Metadata read_metadata(const std::string& path);

/// For `write_tensors` and `write_tensor`.
struct WriteOptions {
  /// For safetensors only. If left out: `format: pt`, which transformers looks for.
  Metadata metadata = {};
  /// For `.npz` only.
  bool compress = false;
  /// For a folder only: the most bytes of elements in one shard.
  int64_t shard_bytes = INT64_MAX;
};

/// Writes the format that the path ends in: `.safetensors`; PyTorch's `.pt`, `.pth`, `.bin` or `.ckpt`; `.npz`; for one
/// tensor, `.npy`; or `/` for a Hugging Face folder.
/// `write_tensors(path, net.state())` saves what `load_state` loads.
void write_tensors(const std::string& path, const NamedTensors& tensors, const WriteOptions& options = {});
/// The same for one tensor, which is named after the file's stem.
void write_tensor(const std::string& path, const Tensor& tensor, const WriteOptions& options = {});

/// For `load_state`.
struct LoadStateOptions {
  /// If false, a name that only one side has is skipped, as long as some name matches.
  bool strict = true;
  /// Takes only the file's names that start with this, such as `model.`, and drops it from them.
  std::string prefix = {};
};

/// `copy_state` from a file, such as a `state_dict` that PyTorch saved: `load_state(net.state(), "net.pt")`.
SkippedNames load_state(const NamedTensors& targets, const std::string& path, const LoadStateOptions& options = {});

/// All that a run needs to go on with the same bits: the given parts, and the streams that `manual_seed` sets.
/// For example, `Checkpoint checkpoint({{"model", net}, {"optimizer", adam}, {"loader", batches}});`
class Checkpoint {
 public:
  /// Something with a name, which has no dot.
  class Part {
   public:
    /// Refers to whatever has a `state()`, which must outlive the checkpoint and stay where it is.
    template <class T>
      requires requires(T& object) { NamedTensors(object.state()); }
    Part(std::string name, T& object) : name_(std::move(name)), state_([&object] { return object.state(); }) {}
    /// A generator of your own.
    Part(std::string name, const Generator& generator);
    /// A tensor that is written in place, such as the best loss so far.
    Part(std::string name, const Tensor& tensor);
    /// The same. Saving or loading throws once the variable has been given another tensor.
    Part(std::string name, Tensor& variable);

   private:
    friend Checkpoint;

    std::string name_;
    std::function<NamedTensors()> state_;
  };

  /// Their names must differ.
  explicit Checkpoint(std::vector<Part> parts);

  /// Writes one safetensors file, whatever the path ends in.
  void save(const std::string& path) const;
  /// Restores every part, or none if the file does not fit them.
  void load(const std::string& path) const;
  /// The live tensors, under the names that they have in the file.
  NamedTensors state() const;

 private:
  std::vector<Part> parts_;
};

/// The tensor in an IDX file or pipe, gzipped or not. Signed 8-bit and 16-bit elements are widened to `int32`.
Tensor read_idx(const std::string& path);

/// Images as they are stored, such as `uint8[n, 28, 28]`, and their `int64[n]` labels.
struct LabeledImages {
  Tensor images;  ///< One for each row.
  Tensor labels;  ///< The class of each.
};

/// The two parts of a data set like MNIST.
struct Mnist {
  LabeledImages train;  ///< From the files named `train`.
  LabeledImages test;   ///< From those named `t10k`.
};

/// A folder's four files, named like `train-images-idx3-ubyte` or `t10k-labels.idx1-ubyte`, with or without `.gz`.
Mnist read_mnist(const std::string& folder);

}  // namespace topcell

#include "tests/fuzz/support/tensor_files.h"

#include <topcell/creation.h>
#include <topcell/files.h>

#include "interop/stored_array.h"

namespace topcell::fuzz {

std::vector<std::string> written_files(const std::string& extension) {
  std::vector<std::string> files;
  for (const DType dtype :
       {boolean, uint8, int32, int64, float16, bfloat16, float32, float64, int8, int16, complex64}) {
    NamedTensors tensors{{"grid", arange(6).reshape({2, 3}).to(dtype)}};
    if (extension != ".npy") tensors.insert(tensors.end(), {{"größe", scalar(1.5)}, {"a.b", zeros({0, 2})}});
    WriteOptions options{.compress = extension == ".npz" && is_floating(dtype)};
    if (extension == ".safetensors" && is_floating(dtype)) options.metadata = {{"note", "a \"text\""}};
    write_tensors(scratch_path("seed" + extension), tensors, options);
    files.push_back(read_scratch("seed" + extension));
  }
  return files;
}

void read_and_write_back(const std::string& bytes, const std::string& extension) {
  const std::string path = write_scratch("input", bytes), copy = scratch_path("copy" + extension);
  const NamedTensors tensors = read_tensors(path);
  const Metadata metadata = read_metadata(path);
  write_tensors(copy, tensors, {metadata});

  NamedTensors copies;
  require(succeeds([&] { copies = read_tensors(copy); }), "what was written can be read");
  require(copies.size() == tensors.size() && (metadata.empty() || read_metadata(copy) == metadata),
          "the count and the metadata come back");
  for (size_t i = 0; i < copies.size(); ++i) {
    const auto& [name, tensor] = tensors[i];
    const Tensor expected = tensor.dtype() == bfloat16 && extension != ".safetensors" ? tensor.to(float32) : tensor;
    const Tensor& found = copies[i].tensor;
    require(extension == ".npy" || copies[i].name == name, "the name comes back: " + name);
    require(found.dtype() == expected.dtype() && found.shape() == expected.shape() &&
                formats::bytes_of(found) == formats::bytes_of(expected),
            "the tensor comes back: " + name);
  }
}

}  // namespace topcell::fuzz

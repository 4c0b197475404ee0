#pragma once

// Zip archives, which `.npz` files and those of `torch.save` are.

#include <topcell/tensor.h>

#include <vector>

#include "interop/bytes.h"

struct zip;

namespace topcell::formats {

/// An open archive whose members fit its size. Its copies and its sources keep it open, and serve one thread.
class ZipArchive {
 public:
  struct Member {
    std::string name;
    uint64_t index;
    /// Unpacked.
    uint64_t size;
    bool is_compressed;
    bool has_checksum;
  };

  explicit ZipArchive(const InputFile& file);

  const std::string& path() const { return path_; }
  const std::vector<Member>& members() const { return *members_; }
  /// All of a member. A read past its end checks its checksum.
  ByteSource bytes(const Member& member) const;
  /// The bytes in [begin, end), unchecked. In a compressed member `begin` is 0.
  ByteSource bytes(const Member& member, uint64_t begin, uint64_t end) const;
  /// Reads a member through, and refuses it unless it has its size and its checksum.
  void verify(const Member& member) const;

 private:
  std::string path_;
  std::shared_ptr<zip> archive_;
  std::shared_ptr<const std::vector<Member>> members_;
};

/// A member to write: a header, and then the memory of a contiguous tensor, if it has one.
struct ZipEntry {
  std::string name;
  std::string header;
  Tensor elements = {};
};

/// With `aligned`, members are stored, and each starts at a multiple of 64 bytes.
enum class ZipLayout : uint8_t { stored, aligned, compressed };

void write_zip(const std::string& path, const std::vector<ZipEntry>& entries, ZipLayout layout);

}  // namespace topcell::formats

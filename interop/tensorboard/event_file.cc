#include "interop/tensorboard/event_file.h"

#include <fmt/format.h>
#include <topcell/op/call.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <filesystem>
#include <locale>

#include "runtime/io/output_file.h"

namespace topcell::tensorboard {
namespace {

/// CRC-32C, rotated and offset as TFRecord files store it.
uint32_t masked_checksum(std::string_view bytes) {
  static constexpr auto table = [] {
    std::array<uint32_t, 256> remainders{};
    for (uint32_t byte = 0; byte < remainders.size(); ++byte) {
      uint32_t& remainder = remainders[byte] = byte;
      for (int bit = 0; bit < 8; ++bit) remainder = remainder >> 1 ^ (remainder & 1 ? 0x82f63b78 : 0);
    }
    return remainders;
  }();
  uint32_t crc = UINT32_MAX;
  for (const char byte : bytes) crc = table[static_cast<uint8_t>(crc ^ byte)] ^ crc >> 8;
  return std::rotr(~crc, 15) + 0xa282ead8;
}

double wall_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

bool is_utf8(std::string_view text) {
  const std::u8string units(text.begin(), text.end());
  std::mbstate_t state{};
  return std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic())
             .length(state, units.data(), units.data() + units.size(), units.size()) == std::ssize(units);
}

}  // namespace

// TensorBoard reads a folder's files in the order of their names.
EventFile::EventFile(const std::string& folder)
    : path_(std::filesystem::path(folder) / fmt::format("events.out.tfevents.{:.6f}.{}", wall_time(), getpid())) {
  std::error_code error;
  std::filesystem::create_directories(link_target(folder), error);
  if (error) op::fail("cannot make the folder: {}", error.message());
  file_.reset(std::fopen(path_.c_str(), "axe"));
  if (!file_) op::fail("cannot create {}: {}", path_, std::generic_category().message(errno));
  std::setvbuf(file_.get(), nullptr, _IONBF, 0);
  append(Message().real(/*wall_time*/ 1, wall_time()).text(/*file_version*/ 3, "brain.Event:2"));
}

void EventFile::start_at(int64_t step) {
  // What this file already has must stay.
  if (latest_step_) step = std::max(step, *latest_step_ + 1);
  const Message start = Message().integer(/*status*/ 1, /*START*/ 1);
  append(Message().real(/*wall_time*/ 1, wall_time()).integer(/*step*/ 2, step).message(/*session_log*/ 7, start));
}

void EventFile::add(int64_t step, std::string_view tag, Message value) {
  if (!is_utf8(tag)) op::fail("TensorBoard reads only tags in UTF-8");
  latest_step_ = step;
  Message summary;
  summary.message(/*value*/ 1, value.text(/*tag*/ 1, tag));
  append(Message().real(/*wall_time*/ 1, wall_time()).integer(/*step*/ 2, step).message(/*summary*/ 5, summary));
}

void EventFile::append(const Message& event) {
  const uint64_t length = event.bytes().size();
  if (length > INT32_MAX) op::fail("an event holds less than 2 GiB, and this one has {} bytes", length);
  std::string record;
  for (const std::string_view part : {bytes_of(&length), std::string_view(event.bytes())}) {
    const uint32_t checksum = masked_checksum(part);
    record.append(part).append(bytes_of(&checksum));
  }
  if (std::fwrite(record.data(), record.size(), 1, file_.get()) != 1) {
    const std::string cause = std::generic_category().message(errno);
    std::error_code ignored;
    std::filesystem::resize_file(path_, size_, ignored);
    op::fail("cannot write to {}: {}", path_, cause);
  }
  size_ += record.size();
}

}  // namespace topcell::tensorboard

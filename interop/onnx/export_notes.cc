#include "interop/onnx/export_notes.h"

#include <algorithm>
#include <sstream>

namespace topcell::onnx {
namespace {

/// Each piece of `text` that follows `opening`, up to any of `closings`.
std::vector<std::string> pieces_of(std::string_view text, char opening, std::string_view closings) {
  std::vector<std::string> pieces;
  for (size_t begin = text.find(opening); begin != std::string_view::npos;) {
    const size_t end = std::min(text.find_first_of(closings, begin + 1), text.size());
    pieces.emplace_back(text.substr(begin + 1, end - begin - 1));
    begin = text.find(opening, end + 1);
  }
  return pieces;
}

}  // namespace

// Its lines are like `b_mask: BUFFER target='mask' persistent=True` and `x: USER_INPUT`.
ExportSignature::ExportSignature(const File& file) {
  if (file.signature.find(": USER_INPUT") == std::string::npos) return;
  std::istringstream lines(file.signature);
  for (std::string line; std::getline(lines, line) && line != "# outputs";) {
    std::string& target = targets[line.substr(0, line.find(':'))];
    const std::vector<std::string> quoted = quoted_names(line);
    if (quoted.empty()) continue;
    target = quoted[0];
    (line.find(": PARAMETER") != std::string::npos ? parameters : buffers).insert(target);
  }
}

std::vector<std::string> quoted_names(std::string_view list) { return pieces_of(list, '\'', "'"); }

std::vector<std::string> call_arguments(std::string_view call) {
  return pieces_of(call.substr(std::min(call.find("(args = "), call.size())), '%', ",)]}");
}

Names origins_of(const File& file, const std::string& name) {
  Names origins{name};
  if (const auto record = file.folded_from.find(name); record != file.folded_from.end()) {
    for (const std::string& origin : quoted_names(record->second)) origins.insert(origin);
  }
  return origins;
}

}  // namespace topcell::onnx

#include "interop/c/op_comments.h"

#include <map>
#include <optional>
#include <sstream>

namespace topcell {
namespace {

/// See cmake/OpHeaders.cmake.
constexpr const char* op_headers[] = {
#include <op_headers.inc>
};

using OpComments = std::map<std::string, OpComment, std::less<>>;

struct DeclaredFunction {
  std::string name;
  std::string_view results;
};

std::string_view results_of_type(std::string_view type) {
  if (type.ends_with("Tensor")) return "tensor";
  if (type == "void") return "none";
  // A call by name leaves out the members of this one that were not asked for.
  return type == "UniqueElements" ? "varies" : "tensors";
}

/// Reads `TYPE name(` or `TYPE (&name)(` at the start of a line.
std::optional<DeclaredFunction> function_declared_in(std::string line) {
  if (const size_t reference = line.find("(&"); reference == line.find('(') && reference != std::string::npos) {
    line.erase(reference, 2).at(line.find(')')) = '(';
  }
  const size_t end = line.find('(');
  const size_t space = line.rfind(' ', end);
  if (end == std::string::npos || space == std::string::npos || line[0] == ' ') return std::nullopt;
  return DeclaredFunction{line.substr(space + 1, end - space - 1), results_of_type(line.substr(0, space))};
}

/// Follows a header line by line.
class CommentReader {
 public:
  explicit CommentReader(OpComments& comments) : comments_(comments) {}

  void read(const std::string& line) {
    if (line.starts_with("///@")) {
      is_in_group_ = line.ends_with('{');
      comment_.clear();
    } else if (line.starts_with("/// ")) {
      comment_ += (comment_.empty() ? "" : " ") + line.substr(4);
    } else if (!line.starts_with("template")) {
      const std::optional<DeclaredFunction> function = function_declared_in(line);
      if (function && !comment_.empty()) add(*function);
      if (!is_in_group_) comment_.clear();
    }
  }

 private:
  void add(const DeclaredFunction& function) {
    std::string doc = comment_;
    // A comment that leans on an earlier one brings that along.
    if (!doc.starts_with("The same")) {
      earlier_name_ = function.name;
      earlier_doc_ = doc;
    } else if (earlier_name_ != function.name) {
      doc += " See `" + earlier_name_ + "`: " + earlier_doc_;
    }
    const auto [entry, is_first] = comments_.try_emplace(function.name, OpComment{doc, function.results});
    OpComment& known = entry->second;
    if (!is_first && !known.doc.ends_with(doc)) known.doc += '\n' + doc;
    if (known.results != function.results) known.results = "varies";
  }

  OpComments& comments_;
  std::string comment_;
  bool is_in_group_ = false;  // whose declarations share one comment
  std::string earlier_name_, earlier_doc_;
};

OpComments read_op_comments() {
  OpComments comments;
  for (const char* header : op_headers) {
    std::istringstream lines(header);
    lines.exceptions(std::ios::badbit);  // or a shortage of memory would cut the header short
    CommentReader reader(comments);
    for (std::string line; std::getline(lines, line);) reader.read(line);
  }
  return comments;
}

}  // namespace

OpComment comment_on(std::string_view op) {
  // It is never destroyed, since a host may ask while it exits.
  static const auto* const comments = new OpComments(read_op_comments());
  const auto found = comments->find(op == "std" ? "stddev" : op);  // C++ has another use for that name
  return found != comments->end() ? found->second : OpComment();
}

}  // namespace topcell

#include "runtime/modes/profile_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "runtime/io/json_string.h"

namespace topcell {

std::string_view name_of(ProfileRow::Part part) {
  return std::array{"forward", "backward", "update", "cache"}.at(static_cast<size_t>(part));
}

namespace detail {

const char* ProfileLog::kept(std::string_view text) {
  const auto found = texts_.find(text);
  return (found != texts_.end() ? found : texts_.emplace(text).first)->c_str();
}

void ProfileLog::add(const ProfileEvent& event, int64_t own_time) noexcept try {
  if (event.start < start_) return;
  const char* name = kept(event.name);
  const std::pair key(event.part, name);
  const auto found = rows_.find(key);
  ProfileRow& row = (found != rows_.end() ? found : rows_.emplace(key, ProfileRow{event.part, name}).first)->second;
  ++row.calls;
  row.seconds += static_cast<double>(own_time) * 1e-9;
  if (std::ssize(events_) >= options_.max_events && (event.part != ProfileRow::Part::cache || row.name == "check")) {
    ++omitted_;
    return;
  }
  const Location at{kept(event.at.file), event.at.line};
  events_.push_back({event.part, event.thread, name, kept(event.subject), at, event.start - start_, event.duration});
} catch (const std::bad_alloc&) {
  ++omitted_;
}

std::vector<ProfileRow> ProfileLog::rows() const {
  std::vector<ProfileRow> rows;
  rows.reserve(rows_.size());
  for (const auto& [key, row] : rows_) rows.push_back(row);
  std::ranges::sort(rows, std::greater(), &ProfileRow::seconds);
  return rows;
}

void ProfileLog::write_timeline(OutputFile& file) const {
  std::map<const char*, std::string> quoted;
  for (const std::string& text : texts_) quoted[text.c_str()] = json_string(text);
  file.write(fmt::format(R"({{"displayTimeUnit":"ns","otherData":{{"omitted_events":{}}},"traceEvents":[)", omitted_));
  const char* separator = "\n";
  for (const auto& [part, thread, name, subject, at, start, duration] : events_) {
    const std::string location = at.line ? fmt::format(R"(,"file":{},"line":{})", quoted[at.file], at.line) : "";
    file.write(fmt::format(
        R"({}{{"name":{},"cat":"{}","ph":"X","ts":{:.3f},"dur":{:.3f},"pid":1,"tid":{},"args":{{"for":{}{}}}}})",
        separator, quoted[name], name_of(part), static_cast<double>(start) / 1e3, static_cast<double>(duration) / 1e3,
        thread, quoted[subject], location));
    separator = ",\n";
  }
  file.write("\n]}\n");
  file.flush();
}

std::string profile_table(const std::vector<ProfileRow>& rows) {
  double total = 0;
  size_t width = 3;
  std::map<ProfileRow::Part, ProfileRow> parts;
  for (const auto& [part, name, calls, seconds] : rows) {
    total += seconds;
    width = std::max(width, name.size());
    parts[part] = {part, "all", parts[part].calls + calls, parts[part].seconds + seconds};
  }
  const auto line = [&](const ProfileRow& row) {
    return fmt::format("{:<8}  {:<{}}  {:>9}  {:>11.3f}  {:>10.2f}  {:>5.1f}%\n", name_of(row.part), row.name, width,
                       row.calls, row.seconds * 1e3, row.seconds * 1e6 / static_cast<double>(row.calls),
                       100 * row.seconds / total);
  };
  std::string table = fmt::format("part      {:<{}}      calls    time (ms)   each (µs)   share\n", "op", width);
  for (const ProfileRow& row : rows) table += line(row);
  table += '\n';
  for (const auto& [part, sum] : parts) table += line(sum);
  return table;
}

}  // namespace detail
}  // namespace topcell

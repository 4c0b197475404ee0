#include "command/report/page.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "command/report/style.h"

namespace topcell::command {
namespace {

/// Every text from the trace passes through here. A control character shows as its picture, such as ␛.
std::string html(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    const bool is_plain = code >= ' ' && std::string_view("&<>\"'").find(c) == std::string_view::npos;
    escaped += is_plain ? std::string(1, c) : fmt::format("&#{};", code < ' ' ? 0x2400 + code : code);
  }
  return escaped;
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string time_text(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  return seconds >= 1e-3 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.1f} µs", seconds * 1e6);
}

std::string tag(std::string_view kind, std::string_view text) {
  return fmt::format(R"(<span class="tag {}">{}</span>)", kind, text);
}

std::string_view kind_of(const PlayedStep& step) { return step.failed ? "error" : name_of(step.outcome); }

std::string outcome_tags(const CellFindings& cell) {
  std::string tags;
  for (const std::string_view kind : {"recorded", "rebuilt", "reused", "interpreted", "error", "none"}) {
    const int64_t count = std::ranges::count(cell.steps, kind, kind_of);
    const std::string_view label = kind == "error" ? "failed" : kind == "none" ? "with no gradient" : kind;
    if (count != 0) tags += tag(kind, fmt::format("<b>{}</b> {}", count, label));
  }
  return tags;
}

/// A bar for each step. Those with a reason lie on top, have a dot, and link to it.
std::string timeline(const CellFindings& cell, size_t cell_number) {
  constexpr double height = 104, tallest = 90, shortest = 4;
  std::vector<double> times(cell.steps.size());
  std::ranges::transform(cell.steps, times.begin(), &PlayedStep::seconds);
  std::ranges::sort(times);
  // One slow step must not flatten the others.
  const double ceiling = std::max(1e-9, std::min(times.back(), 2 * times[times.size() * 9 / 10]));
  const double pitch = 100 / static_cast<double>(times.size());
  const double width = times.size() > 200 ? pitch : std::min(0.7 * pitch, 5.0);
  std::string bars, marked;
  for (size_t i = 0; i < cell.steps.size(); ++i) {
    const PlayedStep& step = cell.steps[i];
    const double middle = (static_cast<double>(i) + 0.5) * pitch;
    const double length = std::clamp(tallest * step.seconds / ceiling, shortest, tallest);
    const std::string bar =
        fmt::format(R"(<rect class="{0}" x="{1:.4f}%" y="{2:.1f}" width="{3:.4f}%" height="{4:.1f}">)"
                    "<title>Step {5}: {0}, {6}</title></rect>",
                    kind_of(step), middle - width / 2, height - length, width, length, i + 1, time_text(step.seconds));
    if (step.reasons.empty()) {
      bars += bar + '\n';
    } else {
      marked += fmt::format(R"(<a href="#step-{}-{}">{}<circle class="{}" cx="{:.4f}%" cy="5" r="4.5"/></a>)",
                            cell_number, i + 1, bar, kind_of(step), middle);
    }
  }
  return fmt::format(R"(<svg class="timeline" role="img" aria-label="The time and the outcome of each step">{}{}</svg>
<div class="axis"><small>step 1</small><small>height is time, up to {}; the median is {}</small><small>step {}</small>
</div>)",
                     bars, marked, time_text(ceiling), time_text(times[times.size() / 2]), times.size());
}

std::string misses(const CellFindings& cell, size_t cell_number) {
  std::string rows;
  for (size_t i = 0; i < cell.steps.size(); ++i) {
    const PlayedStep& step = cell.steps[i];
    if (step.reasons.empty()) continue;
    rows += fmt::format(R"(<tr id="step-{0}-{1}"><td class="number">{1}<td class="number">{2}<td>{3}<td class="wide">{4}
)",
                        cell_number, i + 1, step.line, tag(kind_of(step), kind_of(step)),
                        html(fmt::to_string(fmt::join(step.reasons, " "))));
  }
  if (rows.empty()) return "";
  return fmt::format(R"(<h3>Misses</h3><div class="scroll"><table class="misses">
<tr><th class="number">step<th class="number">line<th>outcome<th>reason
{}</table></div>)",
                     rows);
}

std::string set_inputs_line(const std::string& cell, const std::vector<Spec>& specs) {
  std::vector<std::string> arguments;
  for (const Spec& spec : specs) {
    std::vector<std::string> dims;
    for (const Spec::Dim& dim : spec.dims()) {
      dims.push_back(dim.size == unknown ? "tc::unknown" : fmt::to_string(dim.size));
    }
    arguments.push_back(
        fmt::format("tc::Spec(tc::{}, {})", spec.dtype() == boolean ? "boolean" : name_of(spec.dtype()),
                    spec.has_rank() ? fmt::format("{{{}}}", fmt::join(dims, ", ")) : "tc::unknown_rank"));
  }
  const bool is_word = !cell.empty() && cell.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == std::string::npos;
  return fmt::format("{}.set_inputs({{{}}});", is_word ? cell : "cell", fmt::join(arguments, ", "));
}

std::string advice(const CellFindings& cell) {
  if (!cell.advice) return "";
  if (cell.advice->specs.empty()) {
    return R"(<div class="advice"><h3>To avoid the rebuilds</h3><p>No <code>set_inputs</code> line fits: the tape has no
arguments, or their number or dtypes change. Pass the batch to the tape, and give each kind of batch a cell.</div>)";
  }
  std::vector<std::string> counts;
  std::map<Outcome, int64_t> outcomes = cell.advice->outcomes;
  for (const Outcome outcome : {Outcome::recorded, Outcome::rebuilt, Outcome::reused, Outcome::interpreted}) {
    counts.push_back(fmt::format("{} {}", outcomes[outcome], name_of(outcome)));
  }
  return fmt::format(R"(<div class="advice"><h3>To avoid the rebuilds</h3><pre>{}</pre>
<small>Played again with this line before the first step: {}.</small></div>)",
                     html(set_inputs_line(cell.name, cell.advice->specs)), fmt::join(counts, ", "));
}

/// The first few and the last, since the ends are where paths part.
std::string op_list(const std::vector<std::string>& ops) {
  constexpr size_t first_shown = 6, last_shown = 2;
  std::string list;
  for (size_t i = 0; i < ops.size(); ++i) {
    if (i == first_shown && ops.size() > first_shown + last_shown + 1) {
      i = ops.size() - last_shown;
      list += fmt::format("<small>{} more</small> ", i - first_shown);
    }
    list += "<code>" + html(ops[i]) + "</code> ";
  }
  return list;
}

std::string paths(const CellFindings& cell) {
  constexpr int deepest_shown = 16;
  std::string items;
  int64_t path_count = 0;
  for (const auto& [depth, ops, location, first_step, steps, ending_steps] : cell.paths.stretches()) {
    path_count += ending_steps != 0;
    const bool some_end = ending_steps != 0 && ending_steps != steps;
    items += fmt::format(R"(<li{} style="--depth: {}"><span>{}</span><small>{}</small><small>{} from step {}{}</small>
)",
                         depth == 0 ? "" : R"( class="branch")", std::min(depth, deepest_shown), op_list(ops),
                         html(location), counted(steps, "step"), first_step,
                         some_end ? fmt::format("; {} ended here", ending_steps) : "");
  }
  if (items.empty()) return "";
  return fmt::format(R"(<h3>{}</h3><ol class="paths scroll">{}</ol>)", counted(path_count, "path"), items);
}

std::string profile(const std::vector<ProfileRow>& rows) {
  double total = 0;
  std::map<ProfileRow::Part, double> parts;
  for (const ProfileRow& row : rows) {
    total += row.seconds;
    parts[row.part] += row.seconds;
  }
  if (total == 0) return "";
  std::string tags, bars, lines;
  for (const auto& [part, seconds] : parts) {
    tags += tag(name_of(part), fmt::format("<b>{}</b> {}", time_text(seconds), name_of(part)));
    bars += fmt::format(R"(<div class="bar {}" style="width: {:.2f}%"></div>)", name_of(part), 100 * seconds / total);
  }
  for (const auto& [part, name, calls, seconds] : rows) {
    lines += fmt::format(R"(<tr><td><code>{}</code><td>{}<td class="number">{}<td class="number">{}
<td class="number">{:.1f}%<td class="wide"><div class="bar {}" style="width: {:.2f}%"></div>
)",
                         html(name), tag(name_of(part), name_of(part)), calls, time_text(seconds),
                         100 * seconds / total, name_of(part), 100 * seconds / rows[0].seconds);
  }
  return fmt::format(R"(<section><header><h2>Where the time went</h2>{}</header><div class="parts">{}</div>
<div class="scroll"><table class="profile"><tr><th>op<th>part<th class="number">calls<th class="number">time
<th class="number">share<th>
{}</table></div></section>)",
                     tags, bars, lines);
}

}  // namespace

std::string report_page(const std::string& title, const Findings& findings) {
  std::string sections;
  int64_t steps = 0;
  for (size_t i = 0; i < findings.cells.size(); ++i) {
    const CellFindings& cell = findings.cells[i];
    steps += std::ssize(cell.steps);
    sections += fmt::format("<section class=\"cell\"><header><h2>{}</h2>{}</header>\n{}\n{}\n{}\n{}</section>\n",
                            html(cell.name), outcome_tags(cell), timeline(cell, i + 1), misses(cell, i + 1),
                            advice(cell), paths(cell));
  }
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0} · Topcell</title><style>{1}</style>
<header><h1>{0}</h1><small>{2} of {3}; the times are those of the replay</small></header>
{4}{5}
</html>
)",
                     html(title), report_style, counted(steps, "step"), counted(std::ssize(findings.cells), "cell"),
                     sections, profile(findings.profile));
}

}  // namespace topcell::command

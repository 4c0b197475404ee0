#pragma once

#include <string_view>

namespace topcell::command {

/// An outcome or a part of a step is a class, which sets `--tint`.
inline constexpr std::string_view report_style = R"css(
:root { color-scheme: light dark; --page: #f4f5f8; --card: #fff; --ink: #1b2130; --faint: #626b7f; --rule: #e1e4ec; }
@media (prefers-color-scheme: dark) {
  :root { --page: #12151c; --card: #1c212c; --ink: #e8ebf2; --faint: #98a1b5; --rule: #313848; }
}
.reused { --tint: #3cb4a0; } .recorded { --tint: #3f6df0; } .rebuilt { --tint: #f28a1e; }
.interpreted { --tint: #a46be0; } .error { --tint: #e03e52; } .none { --tint: #9aa2b3; }
.forward { --tint: #8fa6cf; } .backward { --tint: #4a6396; } .update { --tint: #c9b98a; } .cache { --tint: #d9667b; }

* { box-sizing: border-box; }
body { margin: 0 auto; padding: 24px; max-width: 1120px; background: var(--page); color: var(--ink);
       font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
h1, h2, h3, p, ol, pre { margin: 0; }
h1 { font-size: 22px; } h2 { font-size: 17px; } h1, h2 { white-space: pre-wrap; }
h3 { margin: 20px 0 6px; color: var(--faint); font-size: 11px; letter-spacing: .08em; text-transform: uppercase; }
a { color: inherit; }
code, pre { font: 12.5px/1.5 ui-monospace, monospace; }
small { color: var(--faint); font-size: 12px; }
section { margin-top: 16px; padding: 18px 22px; background: var(--card); border: 1px solid var(--rule);
          border-radius: 10px; }
header { display: flex; flex-wrap: wrap; gap: 4px 20px; align-items: baseline; }
header > :first-child { margin-right: auto; }
.tag { white-space: nowrap; }
.tag::before { content: ""; display: inline-block; width: 9px; height: 9px; margin-right: 6px; border-radius: 50%;
               background: var(--tint); }

.timeline { display: block; width: 100%; height: 104px; margin-top: 14px; overflow: visible; }
.timeline rect, .timeline circle { fill: var(--tint); }
.timeline a rect { stroke: var(--tint); stroke-width: 2; }
.timeline > rect { shape-rendering: crispEdges; }
.axis { display: flex; justify-content: space-between; gap: 12px; padding-top: 3px; border-top: 1px solid var(--faint); }

.scroll { max-height: 420px; overflow: auto; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th { color: var(--faint); font-size: 12px; font-weight: normal; text-align: left; }
th, td { padding: 4px 18px 4px 0; border-bottom: 1px solid var(--rule); vertical-align: baseline; white-space: nowrap; }
tr:last-child td { border: 0; }
tr:target { background: var(--page); }
.number { text-align: right; }
.wide { width: 100%; padding-right: 0; white-space: normal; }
.bar { height: 10px; border-radius: 2px; background: var(--tint); }
.parts { display: flex; gap: 2px; margin: 12px 0; } .parts .bar { height: 16px; }

.advice pre { margin-bottom: 6px; padding: 9px 12px; border-radius: 6px; background: var(--page);
              white-space: pre-wrap; user-select: all; }
.paths { padding: 0; list-style: none; }
.paths li { display: flex; gap: 16px; align-items: baseline; padding: 2px 0 2px calc(var(--depth) * 22px); }
.paths li > span { flex: 1; line-height: 24px; }
.paths .branch > span::before { content: ""; display: inline-block; width: 12px; height: 13px; margin: 0 4px 4px -16px;
                                border: solid var(--faint); border-width: 0 0 1px 1px; border-radius: 0 0 0 5px; }
.paths code { padding: 1px 6px; border: 1px solid var(--rule); border-radius: 4px; background: var(--page); }
)css";

}  // namespace topcell::command

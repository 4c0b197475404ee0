# What tools/bench makes of topcell_bench's JSON: Markdown tables, and data for charts.gnuplot.

def repetitions($name): [.benchmarks[] | select(.name == $name)];
# Other work on the machine can only slow a repetition down.
def fastest($name): repetitions($name) | min_by(.ns_per_node // .cpu_time);
# A difference of times errs either way.
def median($name): repetitions($name) | sort_by(.saving_us) | .[length / 2 | floor];

# The names that follow a prefix, in the order in which they were registered.
def under($prefix):
  [.benchmarks[] | select(.run_name | startswith($prefix)) | .part = (.run_name | ltrimstr($prefix) | split("/")[0])]
  | group_by(.part) | map(min_by(.family_index)) | sort_by(.family_index)[].part;

def step_us: .ns_per_node * .nodes / 1000;
def whole: round | tostring | gsub("(?<digit>\\d)(?=(\\d{3})+$)"; "\(.digit),");
def number: if fabs >= 100 then whole elif fabs >= 10 then (. * 10 | round) / 10 else (. * 100 | round) / 100 end;
# A saving under 2% of the step cannot be told from noise.
def reuses: if .saving_us > .off_us / 50 then .reuses else null end;

def table($head; rows):
  $head, ["---"] + ($head[1:] | map("--:")), rows | "| " + (map(tostring) | join(" | ")) + " |";

def machine($processor):
  .context | "Measured on \($processor) (\(.num_cpus) cores, `\(.topcell_isa)`), on \(.topcell_threads) thread, by `tools/bench`,"
    + " starting at a load average of \(.load_avg[0] | number).";

def modes: "off", "record", "reuse", "reuse_unknown", "rebuild", "jit";

def step_times:
  table(["Workload", "Nodes", "`\(modes)`", "`reuse`, ns a node"];
    under("retrace/") as $name | [fastest("retrace/\($name)/\(modes)")]
    | ["`\($name)`", (.[0].nodes | whole), (.[] | step_us | number), (.[2].ns_per_node | whole)]);

def step_allocations:
  table(["Workload", "`\(modes)`", "Bytes saved, static", "Bytes saved, unknown"];
    under("retrace/") as $name | [fastest("retrace/\($name)/\(modes)")]
    | ["`\($name)`", (.[].allocations, .[2, 3].bytes_saved | whole)]);

def break_even:
  table(["Workload", "Build, µs", "Passes, µs", "Saved by a reuse, µs", "Reuses to break even"];
    under("break_even/") as $name | median("break_even/\($name)")
    | ["`\($name)`", (.build_us, .passes_us, .saving_us | number), (reuses // "no clear gain")]);

def loops:
  table(["Turns, at most", "`\("off", "static", "widening", "declared", "scan")`", "Bytes saved, `widening`"];
    under("sweep/loops/off/") as $turns
    | [fastest("sweep/loops/\("off", "static", "widening", "declared", "scan")/\($turns)")]
    | [$turns, (.[].ns_per_node, .[2].bytes_saved | whole)]);

def paired($run):
  table(["Workload", "Unknown shapes: time over static", "Two threads: speed over one"];
    $run[0].benchmarks[] | ["`\(.name | ltrimstr("paired/"))`", (.unknown_over_static, .two_threads_speedup | number)]);

def ops:
  table(["Op", "`no_tape`", "`recorded`", "`gradient`", "`gradient_off`"];
    under("op/") as $op | ["`\($op)`", (fastest("op/\($op)/" + under("op/\($op)/")).cpu_time | whole)]);

def kernels:
  table(["Kernel", "µs", "GFLOP/s", "GB/s"];
    under("kernel/") as $name | fastest("kernel/\($name)")
    | ["`\($name)`", (.cpu_time, .GFLOP, .GB | if . then number else "" end)]);

def peaks($runs):
  table(["Workload", "Steps", "After a tenth, MiB", "At the end, MiB"];
    $runs[] | ["`\(.workload)`", (.steps | whole), (.early_kib, .peak_kib | . / 1024 | number)]);

# A gnuplot data block: a row for each point, and a column for each policy.
def block($sweep; value):
  "$\($sweep) << END",
  (under("sweep/\($sweep)/static/") as $point
    | [$point, ({results: ., name: "sweep/\($sweep)/\("off", "static", "widening", "declared")/\($point)"} | value // "NaN")]
    | map(tostring) | join(" ")),
  "END";

def chart_data:
  def timed: .name as $name | .results | fastest($name);
  block("nodes"; timed | .ns_per_node),
  block("break_even"; .name as $name | .results | median($name) | select(.) | reuses),
  block("op_mismatch", "size_mismatch", "shapes"; timed | step_us);

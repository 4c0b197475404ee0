# The charts of docs/performance.md. The data blocks come from `chart_data` in figures.jq.

set terminal svg size 820,320 font "sans-serif,13" background "white"
set border 3 linecolor "#666666"
set tics nomirror
unset mxtics
set grid ytics linecolor "#cccccc"
set bmargin 5
set key at screen 0.5,0.05 center vertical maxrows 1 reverse Left samplen 2
set style data linespoints

policies = "off static widening declared"
set linetype 1 linecolor "#666666" linewidth 2 pointtype 6 pointsize 0.6
set linetype 2 linecolor "#d55e00" linewidth 2 pointtype 5 pointsize 0.6
set linetype 3 linecolor "#0072b2" linewidth 2 pointtype 7 pointsize 0.6
set linetype 4 linecolor "#009e73" linewidth 2 pointtype 9 pointsize 0.7
by_policy = "using 1:(column(p + 1)) linetype p title word(policies, p)"
set yrange [0:*]

set output "docs/sweep_nodes.svg"
set multiplot layout 1,2
set logscale x
set format x "%.0s%c"
set xlabel "Nodes in the step"
set title "A warm step, ns a node"
plot for [p = 1:4] $nodes @by_policy
set key off
set title "Reuses to break even"
plot for [p = 2:4] $break_even @by_policy
unset multiplot

set output "docs/sweep_mismatch.svg"
set multiplot layout 1,2
unset logscale x
set format x "%.0f%%"
set xtics 25
set xlabel "Place of the mismatch in 1,000 nodes"
set key on
set title "A step with another op, µs"
plot for [p = 1:4] $op_mismatch @by_policy
set key off
set title "A step with another size, µs"
plot for [p = 1:4] $size_mismatch @by_policy
unset multiplot

set terminal svg size 520,320 font "sans-serif,13" background "white"
set output "docs/sweep_shapes.svg"
set logscale x 4
set format x "%.0f"
set xrange [0.9:280]
set xtics (1, 4, 16, 64, 256)
set xlabel "Steps between changes of shape"
set key on
set title "The mean of 256 steps from an empty cell, µs"
plot for [p = 1:4] $shapes @by_policy

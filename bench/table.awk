# Turns lines of "column row value unit" into a Markdown table of medians, headed `setting`, with the columns in
# `names`. Those that start with "sluice" also show their lead over the best of the others, among which those that
# start with "bare" do not count.
NF != 4 { next }
!($2 in unit) { unit[$2] = $4; order[++rows] = $2 }
{
  for (at = ++count[$2, $1]; at > 1 && sample[$2, $1, at - 1] > $3 + 0; --at) sample[$2, $1, at] = sample[$2, $1, at - 1]
  sample[$2, $1, at] = $3 + 0
}
function median(row, column, n) {
  n = count[row, column]
  return (sample[row, column, int((n + 1) / 2)] + sample[row, column, int(n / 2) + 1]) / 2
}
function lead(row, ours, theirs) { return unit[row] ~ /^[um]?s$/ ? theirs / ours : ours / theirs }
END {
  width = split(names, columns, " ")
  printf "| %s |", setting
  for (c = 1; c <= width; ++c) { printf " %s |", columns[c]; rule = rule "---|" }
  print "\n|---|" rule
  for (r = 1; r <= rows; ++r) {
    row = order[r]; best = 0
    printf "| %s, %s |", row, unit[row]
    for (c = 1; c <= width; ++c) {
      if (!count[row, columns[c]]) { printf " |"; continue }
      value = median(row, columns[c])
      if (columns[c] !~ /^(sluice|bare)/ && (!best || lead(row, value, best) > 1)) best = value
      printf (columns[c] ~ /^sluice/ && best ? " %.3g (%.3gx) |" : " %.3g |"), value, best ? lead(row, value, best) : 0
    }
    print ""
  }
}

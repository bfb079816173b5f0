// Writes a page that needs no other file: a plan's picture, and a table of its nodes to search.
#include <fmt/core.h>

#include "formats/markup.hpp"
#include "scheduler/summary.hpp"

namespace yoke {
namespace {

constexpr std::string_view head = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>yoke plan</title>
<style>
body{margin:0;font:13px system-ui,sans-serif;color:#1d2939;background:#fff}
svg{display:block;max-width:100%;height:auto}
[data-partition]{cursor:pointer}g[data-partition]:hover{opacity:.8}
#nodes{padding:0 32px 32px}
header{position:sticky;top:0;display:flex;gap:12px;align-items:center;padding:16px 0;background:#fff}
input,select{font:inherit;padding:6px 10px;border:1px solid #d0d5dd;border-radius:6px;background:#fff}
input{flex:1;min-width:0}output{color:#667085}
table{width:100%;border-collapse:collapse}
th,td{padding:5px 12px 5px 0;border-bottom:1px solid #e4e7ec;text-align:left;vertical-align:top}
td:first-child{overflow-wrap:anywhere;min-width:16em}
tr>:nth-child(4),tr>:nth-child(5){text-align:right;white-space:nowrap}
tbody tr:hover{background:#f6f7f9}.absent{color:#667085}
@media(min-width:1700px){
  body{display:grid;grid-template-columns:1fr 1fr;height:100vh}
  body>section{overflow:auto}
}
</style>
</head>
<body>
)";

// It reads only the table, so no name is ever part of it.
constexpr std::string_view script = R"js(<script>
const [words, device, partition, count] =
    ["words", "device", "partition", "count"].map(id => document.getElementById(id));
const rows = [...document.querySelector("tbody").rows].map(row => {
  const cells = [...row.cells].map(cell => cell.textContent);
  return {row, device: cells[2], partition: cells[3], text: cells.join(" ").toLowerCase()};
});
for (const [select, key] of [[device, "device"], [partition, "partition"]]) {
  const values = [...new Set(rows.map(row => row[key]))].filter(value => value);
  values.sort(new Intl.Collator("en", {numeric: true}).compare);
  for (const value of values) select.add(new Option(value, value));
}
function filter() {
  const wanted = words.value.toLowerCase().split(/\s+/);
  for (const entry of rows) {
    entry.row.hidden = !(wanted.every(word => entry.text.includes(word)) &&
        ["", entry.device].includes(device.value) &&
        ["", entry.partition].includes(partition.value));
  }
  count.value = `${rows.filter(entry => !entry.row.hidden).length} of ${rows.length} nodes`;
}
for (const control of [words, device, partition]) control.addEventListener("input", filter);
document.querySelector("svg").addEventListener("click", event => {
  const box = event.target.closest("[data-partition]");
  words.value = device.value = "";
  partition.value = box ? box.getAttribute("data-partition") : "";
  filter();
  if (box) document.querySelector("table").scrollIntoView({block: "end"});
});
filter();
</script>
)js";

constexpr std::string_view table_head = R"(<section id="nodes">
<header>
<input id="words" type="search" placeholder="Filter by name, operator or reason" aria-label="Filter">
<select id="device" aria-label="Device"><option value="">Every device</option></select>
<select id="partition" aria-label="Partition"><option value="">Every partition</option></select>
<output id="count"></output>
</header>
<table>
<thead><tr><th>Node</th><th>Operator</th><th>Device</th><th>Partition</th><th>Time</th><th>Computes in</th><th>Reason</th></tr></thead>
<tbody>
)";

}  // namespace

std::string Explanation::to_html() const {
  std::string rows;
  for (const Node& node : nodes) {
    rows += node.device ? "<tr>" : R"(<tr class="absent">)";
    for (const std::string& cell :
         {node.name, node.op, node.device.value_or("none"),
          node.partition ? std::to_string(*node.partition + 1) : "", time_of(node.predicted_us),
          node.computes_in.value_or(""), node.reason}) {
      rows += fmt::format("<td>{}</td>", escaped(cell));
    }
    rows += "</tr>\n";
  }
  return fmt::format(
      "{}<section>\n{}</section>\n{}{}</tbody>\n</table>\n</section>\n{}</body>\n</html>\n", head,
      to_svg(), table_head, rows, script);
}

}  // namespace yoke

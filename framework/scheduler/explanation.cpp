// Writes an explanation as text and as JSON.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <nlohmann/json.hpp>
#include <ostream>
#include <yoke/explanation.hpp>
#include <yoke/printable.hpp>
#include <yoke/units.hpp>

#include "scheduler/summary.hpp"

namespace yoke {
namespace {

using Row = std::vector<std::string>;
using Rows = std::vector<Row>;

// Of each table in the short text.
constexpr size_t most_rows = 12;

// A column that is empty in every row takes no room.
std::string table(std::string_view title, Rows rows, size_t most) {
  const size_t shown = std::min(rows.size(), most);
  std::map<size_t, size_t> widths;
  for (size_t r = 0; r < shown; ++r) {
    for (size_t i = 0; i < rows[r].size(); ++i) {
      rows[r][i] = printable(rows[r][i]);
      widths[i] = std::max(widths[i], rows[r][i].size());
    }
  }
  std::string text = fmt::format("{}{}\n", title, rows.empty() ? ": none" : "");
  for (size_t r = 0; r < shown; ++r) {
    std::string line;
    for (size_t i = 0; i < rows[r].size(); ++i) {
      if (widths[i] > 0) line += fmt::format("  {:<{}}", rows[r][i], widths[i]);
    }
    text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  if (shown < rows.size()) text += fmt::format("  and {} more\n", rows.size() - shown);
  return text;
}

Rows device_rows(const Explanation& plan) {
  Rows rows;
  for (const auto& [partitions, nodes] : Summary(plan).devices) {
    rows.push_back({partitions.name, count_of(partitions.count, "partition"),
                    count_of(nodes, "node"), time_of(partitions.us)});
  }
  return rows;
}

Rows partition_rows(const Explanation& plan) {
  Rows rows;
  for (const Explanation::Partition& partition : plan.partitions) {
    const std::vector<std::string>& names = partition.nodes;
    std::string span = names.empty() ? "" : names.front();
    if (names.size() > 1) span += " ... " + names.back();
    rows.push_back({std::to_string(rows.size() + 1), partition.device,
                    count_of(names.size(), "node"), time_of(partition.predicted_us), span});
  }
  return rows;
}

Rows transfer_rows(const Explanation& plan) {
  Rows rows;
  for (const Explanation::Transfer& t : plan.transfers) {
    rows.push_back({t.from + " -> " + t.to, t.description, t.bytes ? format_bytes(t.bytes) : "",
                    time_of(t.predicted_us), t.value});
  }
  return rows;
}

Rows link_rows(const Explanation& plan) {
  std::map<std::string, std::pair<Summary::Total, uint64_t>> links;
  for (const Explanation::Transfer& t : plan.transfers) {
    auto& [copies, bytes] = links[t.from + " -> " + t.to];
    copies.add(t.predicted_us);
    bytes += t.bytes;
  }
  Rows rows;
  for (const auto& [link, sums] : links) {
    rows.push_back({link, count_of(sums.first.count, "copy", "copies"), format_bytes(sums.second),
                    time_of(sums.first.us)});
  }
  return rows;
}

// A reason without its figures, their units, and the names that it quotes. "int64" is no figure.
std::string gist(std::string_view reason) {
  const auto is_digit = [](unsigned char c) { return std::isdigit(c) != 0; };
  std::string words;
  bool after_figure = false;
  for (size_t at = 0; at < reason.size();) {
    const bool quotes = reason[at] == '"';
    const size_t end = std::min(reason.find(quotes ? '"' : ' ', at + 1), reason.size());
    const bool figure = is_digit(reason[at]);
    if (!quotes && !figure && !after_figure) words += reason.substr(at, end - at);
    after_figure = figure;
    at = end + 1;
  }
  return words;
}

// Counts the nodes by device and reason, or by the reason's gist.
Rows reason_rows(const Explanation& plan, bool by_gist) {
  struct Group {
    const Explanation::Node* first = nullptr;
    size_t count = 0;
    bool varies = false;
  };
  std::map<std::pair<std::optional<std::string>, std::string>, Group> groups;
  for (const Explanation::Node& node : plan.nodes) {
    Group& group = groups[{node.device, by_gist ? gist(node.reason) : node.reason}];
    if (group.count++ == 0) group.first = &node;
    group.varies |= node.reason != group.first->reason;
  }
  std::vector<Group> sorted;
  sorted.reserve(groups.size());
  for (const auto& [key, group] : groups) sorted.push_back(group);
  std::stable_sort(sorted.begin(), sorted.end(), [](const Group& a, const Group& b) {
    return std::pair(a.first->device.has_value(), a.count) >
           std::pair(b.first->device.has_value(), b.count);
  });
  Rows rows;
  for (const auto& [first, count, varies] : sorted) {
    rows.push_back({first->device.value_or("-"), count_of(count, "node"),
                    first->reason + (varies ? " (and the like)" : "")});
  }
  return rows;
}

Rows narrow_rows(const Explanation& plan) {
  std::map<std::pair<std::string, std::string>, size_t> counts;
  for (const Explanation::Node& node : plan.nodes) {
    if (node.computes_in) ++counts[{node.device.value_or("-"), *node.computes_in}];
  }
  Rows rows;
  rows.reserve(counts.size());
  for (const auto& [key, count] : counts)
    rows.push_back({key.first, count_of(count, "node"), key.second});
  return rows;
}

Rows node_rows(const Explanation& plan) {
  Rows rows;
  for (const Explanation::Node& node : plan.nodes) {
    rows.push_back({node.name, node.op, node.device.value_or("-"), node.computes_in.value_or(""),
                    time_of(node.predicted_us), node.reason});
  }
  return rows;
}

}  // namespace

std::string Explanation::to_text(bool every_node) const {
  const size_t most = every_node ? SIZE_MAX : most_rows;
  const auto either = [&](Rows detail, const auto& summarise) {
    return detail.size() <= most ? std::move(detail) : summarise(*this);
  };
  const auto gist_rows = [](const Explanation& plan) { return reason_rows(plan, true); };
  std::string text = table("Partitions", either(partition_rows(*this), device_rows), most);
  text += table("Transfers", either(transfer_rows(*this), link_rows), most);
  text +=
      table("Nodes", every_node ? node_rows(*this) : either(reason_rows(*this, false), gist_rows),
            std::max(most, 2 * most_rows));
  if (const Rows narrow = narrow_rows(*this); !narrow.empty())
    text += table("Computed in a narrower type", narrow, most);

  Rows weighed;
  for (const auto& [name, time] : alternatives) weighed.push_back({name, format_duration(time)});
  if (!weighed.empty()) text += table("Plans weighed", weighed, most);
  for (const std::string& note : notes) text += fmt::format("Note: {}\n", printable(note));
  if (predicted_us) {
    const std::string inputs = printable(shapes_of(*this), every_node ? SIZE_MAX : 160);
    text += fmt::format("Predicted time: {}\n", joined({time_of(predicted_us), inputs}, " for "));
  }
  return text;
}

std::string Explanation::to_json() const {
  using Json = nlohmann::ordered_json;
  const auto or_null = [](const auto& optional) { return optional ? Json(*optional) : Json(); };
  Json json{{"predicted_us", or_null(predicted_us)},
            {"shapes", shapes},
            {"notes", notes},
            {"alternatives", Json::array()},
            {"partitions", Json::array()},
            {"transfers", Json::array()},
            {"nodes", Json::array()}};
  for (const Alternative& a : alternatives) {
    json["alternatives"].push_back({{"name", a.name}, {"predicted_us", a.predicted_us}});
  }
  for (const Partition& p : partitions) {
    json["partitions"].push_back({{"device", p.device},
                                  {"start_us", or_null(p.start_us)},
                                  {"predicted_us", or_null(p.predicted_us)},
                                  {"after", p.after},
                                  {"nodes", p.nodes}});
  }
  for (const Transfer& t : transfers) {
    json["transfers"].push_back({{"value", t.value},
                                 {"description", t.description},
                                 {"from", t.from},
                                 {"to", t.to},
                                 {"bytes", t.bytes},
                                 {"predicted_us", or_null(t.predicted_us)},
                                 {"maker", or_null(t.maker)},
                                 {"reader", or_null(t.reader)}});
  }
  for (const Node& n : nodes) {
    json["nodes"].push_back({{"name", n.name},
                             {"op", n.op},
                             {"device", or_null(n.device)},
                             {"reason", n.reason},
                             {"computes_in", or_null(n.computes_in)},
                             {"partition", or_null(n.partition)},
                             {"predicted_us", or_null(n.predicted_us)},
                             {"after", n.after}});
  }
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

std::ostream& operator<<(std::ostream& out, const Explanation& explanation) {
  return out << explanation.to_text();
}

}  // namespace yoke

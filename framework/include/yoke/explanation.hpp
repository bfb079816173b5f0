// Where each node of a model runs, and why.
#pragma once

#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <vector>
#include <yoke/shape.hpp>

namespace yoke {

// Times are predictions, in microseconds. They are missing where a device is emulated.
struct Explanation {
  struct Partition {
    std::string device;
    std::vector<std::string> nodes;  // the model's own, by name
    std::optional<double> start_us, predicted_us;
    std::vector<size_t> after;  // the partitions whose results it reads
  };
  struct Transfer {
    std::string value;
    std::string description;  // "float32[batch,64,56,56]"
    std::string from, to;     // devices; "host" for the caller
    uint64_t bytes = 0;
    std::optional<double> predicted_us;
    std::optional<size_t> maker, reader;  // partitions; none for the caller
  };
  struct Node {
    std::string name, op;
    std::optional<std::string> device;  // none if it was folded away or is the host's own work
    std::string reason;
    std::optional<size_t> partition;
    std::optional<double> predicted_us;
    std::vector<size_t> after;  // the nodes with a device whose results it reads
    // The type of its factors, such as "bfloat16" or "int8", if that is narrower than its result.
    std::optional<std::string> computes_in;
  };
  // A plan that was weighed: "cpu alone", "first that accepts".
  struct Alternative {
    std::string name;
    double predicted_us = 0;
  };

  // Of one run. None if the model has a loop or a branch, or nodes that are still to be placed.
  std::optional<double> predicted_us;
  std::map<std::string, Sizes> shapes;  // of the inputs: what the plan and the times are for
  std::vector<Partition> partitions;    // in an order in which they can run
  std::vector<Transfer> transfers;      // the copies that one run makes
  std::vector<Node> nodes;              // every node of the model, in its order
  std::vector<Alternative> alternatives;
  std::vector<std::string> notes;  // of devices that failed, gears, and assumed sizes

  std::string to_json() const;
  // Partitions, transfers, and the nodes: each on a line, or counted by device and reason.
  std::string to_text(bool every_node = false) const;
  // A picture of the plan, and a page around it with a table of the nodes.
  std::string to_svg() const;
  std::string to_html() const;
};

std::ostream& operator<<(std::ostream& out, const Explanation& explanation);

}  // namespace yoke

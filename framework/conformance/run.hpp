// One run of an instance, held to every rule that the header gives for it.
#pragma once

#include "conformance/target.hpp"
#include "conformance/trial.hpp"

namespace yoke::conformance {

// A tensor is stored as the front of one whose `axis` has that size.
struct Room {
  size_t axis;
  int64_t size;
};
using Rooms = std::map<size_t, Room>;  // by input

// How the host behaves during the run.
struct Manner {
  bool offers_all = false;       // the run has `wanted`, `cancelled` and `trace`
  bool gives_up_inputs = false;  // it has take_over, which agrees whenever it can
  bool wants_last_only = false;  // of the outputs
  bool dawdles = false;          // `output` sleeps, so that other threads' runs overlap this one
  bool refuses_outputs = false;  // `output` fails, and so must the run
  int cancels_at = 0;            // which question, from 1, `cancelled` first answers with yes
  // In the host's memory it has leave_room, which adds this to the axis, or declines if it is 0.
  std::optional<int64_t> spare;
  Rooms rooms;  // in which inputs lie
};

// What the plugin made of the offers.
struct Conduct {
  bool was_cancelled = false;
  bool took_over = false;
  bool traced = false;
  Rooms rooms;  // that it was given, for a later run to read
};

// Throws Fault, also for a wrong result.
Conduct run(const Target& target, const Target::Instance& instance, const Trial& trial,
            const Manner& manner = {});

}  // namespace yoke::conformance

#pragma once

#include <vector>

#include "ranksim/outcome.hpp"
#include "sim/hosts/server/server.hpp"

namespace ranksim::torch {

using namespace server;

struct Gathering {
  std::vector<ClientThread*> ranks;  // empty if no run can start
  Outcome outcome;                   // of why not; clean if the program simply ended
};

// Waits until a run's ranks have joined. With a `count` of 0, the first to come says how many.
[[nodiscard]] Gathering gather_ranks(Server& server, int count, double timeout_s);

// Answers a thread that is in no run: one of the process that starts the ranks, or of a rank that
// has left its group. Returns an outcome if that ends the program.
[[nodiscard]] std::optional<Outcome> serve_outsider(const Server& server,
                                                    const ClientThread& client,
                                                    const Request& request);

}  // namespace ranksim::torch

#pragma once

#include <map>
#include <string>

namespace ranksim::process {

// What torchrun sets for a rank, with the ranks divided evenly among the nodes.
[[nodiscard]] std::map<std::string, std::string> torchrun_variables(int rank, int ranks, int nodes,
                                                                    int port);

// On loopback, for a program that opens a store of its own at MASTER_PORT.
[[nodiscard]] int free_port();

}  // namespace ranksim::process

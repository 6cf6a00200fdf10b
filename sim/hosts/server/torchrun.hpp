#pragma once

#include <map>
#include <string>
#include <vector>

namespace ranksim::server {

// What torchrun sets for a rank, with the ranks divided evenly among the nodes.
[[nodiscard]] std::map<std::string, std::string> torchrun_variables(int rank, int ranks, int nodes,
                                                                    int port);

// The variables that Slurm, MPI or the like has set for this process. Ranks must not inherit them,
// since libraries prefer them to torchrun's.
[[nodiscard]] std::vector<std::string> outer_launcher_variables();

// On loopback, for a program that opens a store of its own at MASTER_PORT.
[[nodiscard]] int free_port();

}  // namespace ranksim::server

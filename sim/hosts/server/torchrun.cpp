#include "sim/hosts/server/torchrun.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>

#include "sim/os/socket.hpp"

namespace ranksim::server {

std::map<std::string, std::string> torchrun_variables(int rank, int ranks, int nodes, int port) {
  const int on_node = ranks / nodes;
  return {{"RANK", std::to_string(rank)},
          {"ROLE_RANK", std::to_string(rank)},
          {"WORLD_SIZE", std::to_string(ranks)},
          {"ROLE_WORLD_SIZE", std::to_string(ranks)},
          {"LOCAL_RANK", std::to_string(rank % on_node)},
          {"LOCAL_WORLD_SIZE", std::to_string(on_node)},
          {"GROUP_RANK", std::to_string(rank / on_node)},
          {"GROUP_WORLD_SIZE", std::to_string(nodes)},
          {"ROLE_NAME", "default"},
          {"MASTER_ADDR", "127.0.0.1"},
          {"MASTER_PORT", std::to_string(port)},
          {"TORCHELASTIC_RUN_ID", "none"},
          {"TORCHELASTIC_RESTART_COUNT", "0"},
          {"TORCHELASTIC_MAX_RESTARTS", "0"}};
}

std::vector<std::string> outer_launcher_variables() {
  constexpr std::array kOfLaunchers{
      "SLURM_",           "PMI_",           "PMIX_",           "MPI_LOCAL",
      "OMPI_COMM_WORLD_", "OMPI_UNIVERSE_", "MV2_COMM_WORLD_", "HOROVOD_",
      "JSM_NAMESPACE_",   "LSB_JOBID",      "PALS_",           "TORCHELASTIC_"};
  // These say nothing of ranks, and a script may need them.
  constexpr std::array kHarmless{"SLURM_ARRAY_", "SLURM_CPUS_PER_TASK", "SLURM_SUBMIT_DIR",
                                 "SLURM_TMPDIR"};
  std::vector<std::string> names;
  // A user may well set WORLD_SIZE for a script that starts its own ranks, but only a launcher sets
  // this.
  if (std::getenv("LOCAL_RANK") != nullptr) {
    for (const auto& [name, value] : torchrun_variables(0, 1, 1, 0)) {
      if (!name.starts_with("MASTER_")) names.push_back(name);
    }
    names.emplace_back("NODE_RANK");
  }
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const auto begins = [&](const char* start) { return text.starts_with(start); };
    if (std::any_of(kOfLaunchers.begin(), kOfLaunchers.end(), begins) &&
        std::none_of(kHarmless.begin(), kHarmless.end(), begins))
      names.emplace_back(text.substr(0, text.find('=')));
  }
  return names;
}

int free_port() {
  constexpr const char* kFailure = "cannot find a free port";
  const os::Descriptor probe =
      os::Descriptor::checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), kFailure);
  sockaddr_in own{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  auto* const address = reinterpret_cast<sockaddr*>(&own);
  socklen_t size = sizeof own;
  os::check_call(
      bind(probe.get(), address, size) == 0 && getsockname(probe.get(), address, &size) == 0,
      kFailure);
  return ntohs(own.sin_port);
}

}  // namespace ranksim::server

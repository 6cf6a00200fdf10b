#include "sim/process/torchrun.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include <cerrno>
#include <system_error>

#include "sim/process/socket.hpp"

namespace ranksim::process {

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

int free_port() {
  constexpr const char* kFailure = "cannot find a free port";
  const Descriptor probe =
      Descriptor::checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), kFailure);
  sockaddr_in own{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  auto* const address = reinterpret_cast<sockaddr*>(&own);
  socklen_t size = sizeof own;
  if (bind(probe.get(), address, size) != 0 || getsockname(probe.get(), address, &size) != 0)
    throw std::system_error(errno, std::generic_category(), kFailure);
  return ntohs(own.sin_port);
}

}  // namespace ranksim::process

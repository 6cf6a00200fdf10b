// Scenarios that are clean in the simulator, for seeing what becomes of real ranks.

#include <unistd.h>

#include <csignal>
#include <fstream>

#include "ranksim/ranksim.hpp"

namespace {

using namespace ranksim;

// Only a real rank is in another process than its peers.
bool is_real(Comm& comm) {
  std::array pids{getpid(), -getpid()};
  comm.all_reduce(pids, Op::max);
  return pids[0] != -pids[1];
}

// Each real rank notes its process in "pids", and then rank 1 does the deed.
Scenario on_real_rank_1(const char* name, int (*deed)()) {
  const auto body = [deed](Comm& comm, const Shard&) {
    const bool real = is_real(comm);
    if (real) std::ofstream("pids", std::ios::app) << std::to_string(getpid()) + "\n";
    comm.barrier();
    int value = real && comm.rank() == 1 ? deed() : 0;
    comm.all_reduce(value);
    return value;
  };
  return Scenario(name, body).example(",,");
}

RANKSIM_REGISTER(on_real_rank_1("killed", [] { return std::raise(SIGKILL); }));
RANKSIM_REGISTER(on_real_rank_1("stopped", [] { return std::raise(SIGSTOP); }));

// Rank 1 returns at once and is stopped a little later, before rank 0 has returned.
RANKSIM_REGISTER(Scenario("never_ends", [](Comm& comm, const Shard&) {
                   const bool real = is_real(comm);
                   pid_t victim = getpid();
                   comm.broadcast(victim, 1);
                   if (!real || comm.rank() != 0) return;
                   usleep(700000);
                   kill(victim, SIGSTOP);
                 }).result_on(ResultOn::none));

// With --set rounds=30, the third rank waits for three seconds.
RANKSIM_REGISTER(Scenario("busy_pair",
                          [](Comm& comm, const Shard& shard) {
                            const bool real = is_real(comm);
                            int value = 0;
                            for (int round = 0;
                                 comm.rank() < 2 && round < shard.parameter<int>("rounds");
                                 ++round) {
                              if (real) usleep(100000);
                              comm.rank() == 0 ? comm.send(value, 1)
                                               : static_cast<void>(comm.recv(value, 0));
                            }
                            comm.barrier();
                          })
                     .parameter("rounds", 0)
                     .result_on(ResultOn::none));

RANKSIM_REGISTER(on_real_rank_1("differs", [] { return 1; }));

RANKSIM_REGISTER(Scenario("scatters", [](Comm& comm, const Shard&) {
  int mine = 0;
  comm.reduce_scatter(std::vector<int>(static_cast<std::size_t>(comm.size())), mine);
}));

// What generated programs lack: keyed splits, any-source, polling, chained calls and in-place
// forms.
RANKSIM_REGISTER(Scenario("tour", [](Comm& comm, const Shard&) {
                   const auto size = static_cast<std::size_t>(comm.size());
                   const Comm half = comm.split(comm.rank() % 2, -comm.rank()).value();
                   int leader = comm.rank();
                   half.broadcast(leader, 0);

                   std::vector<int> all(size, comm.rank());
                   comm.all_gather(std::span(all).subspan(static_cast<std::size_t>(comm.rank()), 1),
                                   all);
                   for (Work second = comm.async().all_reduce(all); !second.test();) continue;

                   int senders = 0;
                   if (comm.rank() != 0) comm.send(comm.rank(), {0, 7});
                   for (std::size_t i = 1; comm.rank() == 0 && i < size; ++i) {
                     int said = 0;
                     const int sender = comm.recv(said, {kAnySource, 7});
                     senders += sender == said ? sender : 100;
                   }
                   check_rng_sync(comm, comm.rng(), Must::differ);
                   return std::tuple(leader, half.rank(), all, senders, comm.rng().next());
                 }).result_on(ResultOn::none));

}  // namespace

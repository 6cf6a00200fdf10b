// Scenarios that are hard on the runner. Most take their process down when a rank has no batch.

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "ranksim/ranksim.hpp"

namespace {

using namespace ranksim;

Scenario on_an_empty_rank(const char* name, void (*deed)()) {
  const auto body = [deed](Comm& comm, const Shard& shard) {
    std::size_t batches = shard.size();
    comm.all_reduce(batches);
    if (shard.empty() && batches != 0) deed();
    comm.barrier();
  };
  return Scenario(name, body).column("x", integers(0, 9)).example("1,,1");
}

[[gnu::noinline]] int recurse(int depth) {
  volatile int frame = depth;
  return depth < 0 ? 0 : recurse(depth + 1) + frame;
}

RANKSIM_REGISTER(on_an_empty_rank("overflows", [] { recurse(0); }));
RANKSIM_REGISTER(on_an_empty_rank("stalls", [] {
  while (true) pause();
}));
RANKSIM_REGISTER(Scenario("never_ends", [](Comm& comm, const Shard& /*shard*/) {
  std::puts("started");
  for (bool again = true; again;) comm.all_reduce(again);
}));
RANKSIM_REGISTER(on_an_empty_rank("exits", [] { std::exit(0); }));
RANKSIM_REGISTER(on_an_empty_rank("is_killed", [] { std::raise(SIGKILL); }));
RANKSIM_REGISTER(on_an_empty_rank("aborts", [] {
  std::puts("last words");
  std::abort();
}));

// Fails about once in a thousand cases.
RANKSIM_REGISTER(Scenario("is_rare", [](Comm& comm, const Shard& shard) {
                   if (comm.rank() == 1 && shard.parameter<int>("k") == 777) throw Error("rare");
                 }).parameter("k", 0, integers(0, 999)));

// It is right, but its series never stops growing when sums are rounded up.
RANKSIM_REGISTER(Scenario("converges", [](Comm& comm, const Shard&) {
  volatile double sum = 1;
  double term = 1;
  while (sum + (term /= 2) != sum) sum = sum + term;
  float share = 0;
  for (int step = comm.rank(); step < 1000; step += comm.size()) share += 0.1F;
  comm.all_reduce(share);
  return sum * share;
}));

// Its handler exits when the rank is unwound, after the verdict.
RANKSIM_REGISTER(Scenario("exits_on_any_exception", [](Comm& comm, const Shard& shard) {
                   try {
                     if (!shard.empty()) comm.barrier();
                   } catch (...) {
                     std::exit(1);
                   }
                 }).column("x", bools()));

}  // namespace

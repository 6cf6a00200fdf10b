// All ranks must pick the same classes to score, from a generator that they seed alike. But the
// seed comes from the last step that a rank saw, and the same generator breaks ties in its rows.

#include <ranksim/ranksim.hpp>

namespace rng_desync {

using namespace ranksim;

constexpr std::uint64_t kBaseSeed = 1234;
constexpr std::uint64_t kClasses = 4;

// A tie is a hit half of the time.
std::int64_t count_hits(const Shard& shard, Rng& tie_breaker) {
  std::int64_t hits = 0;
  for (const Batch& batch : shard) {
    for (const int margin : batch.column<int>("margin")) {
      if (margin > 0 || (margin == 0 && tie_breaker.below(2) == 0)) ++hits;
    }
  }
  return hits;
}

// The hits are random, so only the class that was picked can be compared with one rank's.
std::uint64_t finish(Comm& comm, std::int64_t hits, Rng& shared) {
  check_rng_sync(comm, shared, Must::agree);
  comm.all_reduce(hits);
  return shared.below(kClasses);
}

auto faulty(Comm& comm, const Shard& shard) {
  Rng rng(kBaseSeed + shard.size());
  return finish(comm, count_hits(shard, rng), rng);
}

auto fixed(Comm& comm, const Shard& shard) {
  Rng shared(kBaseSeed);
  return finish(comm, count_hits(shard, comm.rng()), shared);
}

RANKSIM_REGISTER(Scenario("rng_desync", faulty)
                     .fixed_by(fixed)
                     .summary("One rank draws more numbers, and another has another seed")
                     .column("margin", integers(-2, 2))
                     .example("2,2,2,1+1", {{"margin", {1, -1, 0, 2, 2, 1, -2, 1}}}));

}  // namespace rng_desync

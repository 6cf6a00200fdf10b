#include "real/launcher.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <functional>
#include <iterator>
#include <map>
#include <stdexcept>

#include "real/rank.hpp"
#include "real/rank_process.hpp"
#include "sim/model/rank_text.hpp"
#include "sim/os/wire.hpp"

namespace ranksim::real {
namespace {

using os::InterruptGuard;
using os::Stopwatch;
using Stage = Record::Stage;

// NCCL can take most of a minute to find its way round a large machine.
constexpr double kLeastPatienceToConnectS = 120;

// After one rank has failed, the time that the others get to show what becomes of them.
constexpr double kAftermathS = 0.3;

// Tells the other processes of a launch that this one's rank moves, and hears the same of theirs.
class Heartbeat {
 public:
  Heartbeat(Cluster* cluster, std::string key, double patience_s)
      : cluster_(cluster), key_(std::move(key)), every_s_(std::min(patience_s / 8, 1.0)) {}

  // Whether any rank has moved since the last time that this was true.
  bool beats(std::uint64_t own_writes) {
    const bool moved = std::exchange(seen_, own_writes) != own_writes;
    if (cluster_ == nullptr || exchanged_.seconds() < every_s_) return moved;
    exchanged_ = {};
    if (std::exchange(told_, own_writes) != own_writes)
      cluster_->set(key_, fmt::format("{} {}", cluster_->placement().rank, own_writes));
    const std::optional<std::string> latest = cluster_->find(key_);
    return std::exchange(heard_, latest) != latest || moved;
  }

 private:
  Cluster* cluster_;
  std::string key_;
  double every_s_;
  Stopwatch exchanged_;
  std::uint64_t seen_ = 0;
  std::uint64_t told_ = 0;
  std::optional<std::string> heard_;
};

// The ranks that this process forked. However it is left, they are aborted and then killed.
class ForkedRanks {
 public:
  explicit ForkedRanks(double grace_s) : grace_s_(grace_s) {}
  ForkedRanks(const ForkedRanks&) = delete;
  ForkedRanks& operator=(const ForkedRanks&) = delete;
  ~ForkedRanks() { give(Log::Order::abort, grace_s_); }

  template <class Predicate>
  [[nodiscard]] bool any(Predicate predicate) const {
    return std::any_of(ranks.begin(), ranks.end(), predicate);
  }

  // Until all have returned, one has failed, or none has moved for too long.
  void watch(double patience_s, Heartbeat heartbeat,
             const std::function<bool()>& failed_elsewhere) const {
    Stopwatch still;
    std::optional<Stopwatch> since_failure;
    for (Backoff backoff;
         any([](const auto& rank) { return !rank.has_returned() && !rank.has_ended(); });
         backoff.pause()) {
      os::InterruptGuard::check();
      std::uint64_t writes = 0;
      for (const RankProcess& rank : ranks) writes += rank.log().writes();
      if (heartbeat.beats(writes)) still = {};
      if (!since_failure &&
          (any([](const auto& rank) { return rank.has_ended(); }) || failed_elsewhere()))
        since_failure.emplace();
      const bool connecting =
          any([](const auto& rank) { return rank.log().stage() == Stage::connecting; });
      if (still.seconds() >
          (connecting ? std::max(patience_s, kLeastPatienceToConnectS) : patience_s))
        return;
      if (since_failure && since_failure->seconds() > kAftermathS) return;
    }
  }

  // Waits a while for them to obey.
  void give(Log::Order order, double patience_s) const {
    for (const RankProcess& rank : ranks) rank.log().order = order;
    const Stopwatch waited;
    for (Backoff backoff; any([](const auto& rank) { return !rank.has_ended(); }) &&
                          waited.seconds() < patience_s;) {
      backoff.pause();
    }
  }

  std::deque<RankProcess> ranks;

 private:
  double grace_s_;
};

std::vector<std::string> list_devices_in_child(const Driver& driver) {
  try {
    os::Child child([&] { return pack(driver.list_devices()); });
    if (const auto answer = child.answer()) return unpack<std::vector<std::string>>(*answer);
    throw Unavailable("the search for devices " + os::describe_exit(child.wait().value()));
  } catch (const std::runtime_error& error) {
    throw Unavailable(error.what());
  }
}

bool has_failed(const Record& record) { return record.stage > Stage::returned; }

}  // namespace

Launcher::Launcher(LaunchOptions options)
    : options_(std::move(options)), driver_(driver_for(options_.backend)) {
  const std::optional<Placement> placement = find_placement();
  std::string problem;
  try {
    devices_ = list_devices_in_child(driver_);
  } catch (const Unavailable& missing) {
    if (!placement) throw;
    problem = missing.what();
  }
  if (!placement) return;
  cluster_ = std::make_unique<Cluster>(*placement, options_.folder, options_.timeout_s);
  agree_on_devices(problem);
}

// All processes give up together, and for the same reason, if one has no GPU to itself.
void Launcher::agree_on_devices(const std::string& own_problem) {
  const Placement& own = cluster_->placement();
  std::string device;
  if (!devices_.empty()) {
    const int index =
        device_for(own.local_rank, options_.share_gpu, static_cast<int>(devices_.size()));
    device = fmt::format("{} of {}", devices_[static_cast<std::size_t>(index)], host_name());
  }
  cluster_->set(fmt::format("device-{}", own.rank),
                os::wire::pack(std::vector{device, own_problem}));

  std::string problem;
  std::map<std::string, std::vector<int>> users;
  for (int rank = 0; rank < own.size && problem.empty(); ++rank) {
    const auto told = os::wire::unpack<std::vector<std::string>>(
        cluster_->await(fmt::format("device-{}", rank), rank, options_.timeout_s));
    const std::string& theirs = told.at(0);
    const std::string& their_problem = told.at(1);
    users[theirs].push_back(rank);
    if (!their_problem.empty()) {
      problem = fmt::format("on rank {}, {}", rank, their_problem);
    } else if (!theirs.empty() && users[theirs].size() > (options_.share_gpu ? 2U : 1U)) {
      problem = fmt::format("there are too few GPUs: {} would all use {}",
                            model::name_ranks(users[theirs]), theirs);
    }
  }
  if (problem.empty()) return;
  cluster_->leave_together();
  throw Unavailable(problem);
}

std::optional<int> Launcher::fixed_size() const {
  if (!cluster_) return {};
  return cluster_->placement().size;
}

std::optional<std::string> Launcher::obstacle_to(int ranks) const {
  if (cluster_) {
    if (ranks <= cluster_->placement().size) return {};
    return fmt::format("{} ranks need as many processes, and the launcher started {}", ranks,
                       cluster_->placement().size);
  }
  if (ranks > options::kMostProcessRanks)
    return fmt::format("a real run takes up to {} ranks", options::kMostProcessRanks);
  const int needed = options_.share_gpu ? (ranks + 1) / 2 : ranks;
  if (devices_.empty() || needed <= std::ssize(devices_)) return {};
  return fmt::format("{} ranks need {}, and this machine has {}", ranks,
                     model::count_of(static_cast<std::size_t>(needed), "GPU"), devices_.size());
}

Launched Launcher::launch(int ranks, std::uint64_t rng_seed, const detail::RankBody& body,
                          double patience_s) {
  const os::InterruptGuard interrupts;
  const Stopwatch stopwatch;
  MemoryStore memory;
  Store& store = cluster_ ? static_cast<Store&>(*cluster_) : memory;
  const std::string prefix = fmt::format("run{}-", runs_++);
  const auto key = [&](std::string_view what, int rank) {
    return fmt::format("{}{}-{}", prefix, what, rank);
  };
  const double long_wait_s =
      std::max(options_.timeout_s, kLeastPatienceToConnectS) + driver_.abort_grace_s;

  ForkedRanks forked(driver_.abort_grace_s);
  for (int rank = 0; rank < ranks; ++rank) {
    if (cluster_ && rank != cluster_->placement().rank) continue;
    const Connection connection{.rank = rank,
                                .size = ranks,
                                .local_rank = cluster_ ? cluster_->placement().local_rank : rank,
                                .spans_machines = cluster_ && cluster_->placement().spans_machines,
                                .share_gpu = options_.share_gpu,
                                .store = store,
                                .prefix = prefix,
                                .between_polls = {}};
    forked.ranks.emplace_back(rank, options_.quiet,
                              [&](Log& log) { be_rank(driver_, connection, rng_seed, body, log); });
  }
  forked.watch(patience_s, {cluster_.get(), prefix + "heartbeat", patience_s},
               [&] { return cluster_ && store.find(prefix + "failed"); });

  Launched launched{std::vector<Record>(static_cast<std::size_t>(ranks)), patience_s, 0};
  const auto record_of = [&](int rank) -> Record& {
    return launched.records[static_cast<std::size_t>(rank)];
  };
  // Every process ends up with the same records, and so comes to the same verdict.
  const auto exchange_records = [&](std::string_view round) {
    for (const RankProcess& rank : forked.ranks) {
      const Record& record = record_of(rank.rank()) = rank.record();
      if (cluster_ && has_failed(record)) store.set(prefix + "failed", "");
      if (cluster_) store.set(key(round, rank.rank()), pack(record));
    }
    // No limit fits a process that has no rank in this run: it waits for as long as the run takes.
    const double wait_s = forked.ranks.empty() ? 100 * long_wait_s : 2 * long_wait_s;
    for (int rank = 0; cluster_ && rank < ranks; ++rank)
      record_of(rank) = unpack<Record>(cluster_->await(key(round, rank), rank, wait_s));
    return std::all_of(launched.records.begin(), launched.records.end(),
                       [](const Record& record) { return record.stage == Stage::returned; });
  };
  if (exchange_records("ran")) {
    forked.give(Log::Order::leave, options_.timeout_s + driver_.abort_grace_s);
    if (exchange_records("left")) {
      for (int rank = 0; rank < ranks; ++rank) {
        record_of(rank).result =
            unpack<Result>(store.get(key("result", rank), os::InterruptGuard::check));
      }
    }
  }
  launched.seconds = stopwatch.seconds();
  return launched;
}

void Launcher::finish() {
  if (cluster_) cluster_->leave_together();
}

}  // namespace ranksim::real

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ranksim/run.hpp"
#include "real/cluster.hpp"
#include "real/library.hpp"
#include "real/record.hpp"
#include "sim/options/limits.hpp"

namespace ranksim::real {

struct LaunchOptions {
  Rules backend = Rules::gloo;
  bool share_gpu = false;
  bool quiet = false;  // what the ranks write to standard error is only quoted after a crash
  double timeout_s = 60;
  std::string folder;  // where the processes of an outside launcher meet
};

// How a real run ended.
struct Launched {
  std::vector<Record> records;  // by rank, as they were before any was aborted
  double patience_s = 0;        // after which it counted as a hang
  double seconds = 0;
};

// Runs bodies on real ranks, a process each, under a watchdog. By itself it forks them all. Under
// torchrun, mpirun or srun, each of their processes forks its own rank alone, and they all learn
// how the run ended. Nothing outlives a run, or this process.
class Launcher {
 public:
  // Throws Unavailable if the back end cannot run here.
  explicit Launcher(LaunchOptions options);

  [[nodiscard]] const LaunchOptions& options() const { return options_; }

  // The number of an outside launcher's processes.
  [[nodiscard]] std::optional<int> fixed_size() const;

  // Whether this is the process that prints and writes files.
  [[nodiscard]] bool speaks() const { return !cluster_ || cluster_->placement().rank == 0; }

  // Why a run of this size cannot be made, if it cannot.
  [[nodiscard]] std::optional<std::string> obstacle_to(int ranks) const;

  // A run hangs when no rank has made or finished a call for `patience_s`.
  Launched launch(int ranks, std::uint64_t rng_seed, const detail::RankBody& body,
                  double patience_s);

  // After the report is out.
  void finish();

 private:
  void agree_on_devices(const std::string& own_problem);

  LaunchOptions options_;
  const Driver& driver_;
  std::vector<std::string> devices_;
  std::unique_ptr<Cluster> cluster_;
  int runs_ = 0;
};

}  // namespace ranksim::real

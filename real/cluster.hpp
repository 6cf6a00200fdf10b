#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "real/store.hpp"
#include "sim/os/interrupts.hpp"

namespace ranksim::real {

// This process's place among those that torchrun, mpirun or srun started.
struct Placement {
  int rank = 0;
  int size = 1;
  int local_rank = -1;  // if the launcher gives none, until the Cluster has met
  bool spans_machines = false;
  const char* rank_variable = "";
  std::string job;  // tells this job from others that use the same folder at the same time
};

[[nodiscard]] std::string host_name();

// Nothing unless a launcher started several processes. Throws InputError if its variables make no
// sense.
[[nodiscard]] std::optional<Placement> find_placement();

// The processes of one launch, and a store that they share through a folder. No launcher offers a
// port that is free on every cluster, and a folder needs none.
class Cluster final : public Store {
 public:
  // Returns once all have come. What an earlier job left in the folder does no harm.
  Cluster(Placement placement, const std::filesystem::path& folder, double patience_s);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster() override;

  [[nodiscard]] const Placement& placement() const { return placement_; }

  void set(const std::string& key, std::string_view value) override;
  [[nodiscard]] std::optional<std::string> find(const std::string& key) override;

  // Waits for another process's key. Throws std::runtime_error if it does not come in time.
  std::string await(const std::string& key, int from, double patience_s);

  // The others wait until rank 0 has called this, or their launcher might end it before it reports.
  void leave_together();

 private:
  void greet_all(const std::string& token);
  void greet_rank_0(const std::string& token);
  void compare_hosts();
  void remove_folder() noexcept;

  os::InterruptGuard interrupts_;
  Placement placement_;
  double patience_s_;
  std::filesystem::path folder_;
  bool made_parent_;
  std::string session_;  // a prefix that no earlier job's files have
};

}  // namespace ranksim::real

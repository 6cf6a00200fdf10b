#include "real/cluster.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <random>
#include <stdexcept>
#include <system_error>

#include "ranksim/error.hpp"
#include "sim/model/hash.hpp"
#include "sim/options/limits.hpp"
#include "sim/os/files.hpp"
#include "sim/os/spelling.hpp"

namespace ranksim::real {
namespace {

namespace fs = std::filesystem;
using os::InterruptGuard;
using os::variable;

struct LauncherVariables {
  const char* rank;
  const char* size;
  const char* local_rank;
  const char* local_size;
  std::array<const char*, 4> job;
};

// The innermost launcher first: srun often starts torchrun, or MPI's helper on each node, and the
// ranks inherit its variables. Slurm gives those of a step only to what srun starts, and not to a
// batch script.
constexpr std::array<LauncherVariables, 4> kLaunchers{{
    {"RANK",
     "WORLD_SIZE",
     "LOCAL_RANK",
     "LOCAL_WORLD_SIZE",
     {"TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT", ""}},
    {"OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "SLURM_JOB_ID", ""}},
    {"PMI_RANK",
     "PMI_SIZE",
     "MPI_LOCALRANKID",
     "MPI_LOCALNRANKS",
     {"PMI_KVSNAME", "PBS_JOBID", "SLURM_JOB_ID", "SLURM_STEP_ID"}},
    {"SLURM_PROCID",
     "SLURM_STEP_NUM_TASKS",
     "SLURM_LOCALID",
     "SLURM_STEP_TASKS_PER_NODE",
     {"SLURM_JOB_ID", "SLURM_STEP_ID", "", ""}},
}};

int number_in_variable(const char* name, int least, int most) {
  const auto number = os::parse_number<int>(variable(name));
  if (number && *number >= least && *number <= most) return *number;
  throw InputError(fmt::format("the launcher's {} is '{}', and must be from {} to {}", name,
                               variable(name), least, most));
}

// `srun --pty bash` sets a step's variables too, but what is typed there runs in one task alone.
bool describes_only_a_shell(const LauncherVariables& names) {
  const bool is_from_srun = variable(names.rank) == variable("SLURM_PROCID") &&
                            variable(names.size) == variable("SLURM_STEP_NUM_TASKS");
  const bool is_from_inner_launcher =
      !variable(names.local_size).empty() && !std::string_view(names.rank).starts_with("SLURM_");
  return is_from_srun && !is_from_inner_launcher && !variable("SLURM_PTY_PORT").empty() &&
         os::parse_number<int>(variable("SLURM_TASK_PID")) != getpid();
}

// Calls `give_up` once `seconds` have passed.
std::function<void()> within(double seconds, std::function<void()> give_up) {
  return [waited = os::Stopwatch(), seconds, give_up = std::move(give_up)] {
    os::InterruptGuard::check();
    if (waited.seconds() > seconds) give_up();
  };
}

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::optional<Placement> find_placement() {
  for (const LauncherVariables& names : kLaunchers) {
    if (variable(names.rank).empty() || variable(names.size).empty()) continue;
    if (describes_only_a_shell(names)) continue;
    Placement placement;
    placement.size = number_in_variable(names.size, 1, options::kMostProcessRanks);
    if (placement.size == 1) return {};
    placement.rank_variable = names.rank;
    placement.rank = number_in_variable(names.rank, 0, placement.size - 1);
    if (!variable(names.local_rank).empty())
      placement.local_rank = number_in_variable(names.local_rank, 0, placement.size - 1);
    // Slurm writes "4" for one machine, and "4(x2)" or "4,3" for several.
    const std::string_view local_size = variable(names.local_size);
    placement.spans_machines =
        !local_size.empty() && os::parse_number<int>(local_size) != placement.size;
    model::Hash job;
    for (const char* name : names.job) job.add(variable(name));
    // Jobs on one machine each may have all the same variables.
    if (!local_size.empty() && !placement.spans_machines) job.add(host_name());
    placement.job = fmt::format("{:016x}", job.value());
    return placement;
  }
  return {};
}

Cluster::Cluster(Placement placement, const fs::path& folder, double patience_s)
    : placement_(std::move(placement)),
      patience_s_(patience_s),
      folder_(folder / ("meeting-" + placement_.job)),
      made_parent_(!fs::exists(folder)) {
  std::random_device random;
  const std::string token = fmt::format("{:08x}{:08x}", random(), random());
  try {
    placement_.rank == 0 ? greet_all(token) : greet_rank_0(token);
    compare_hosts();
  } catch (...) {
    remove_folder();
    throw;
  }
}

// Rank 0 echoes each token that it sees beside its own, and a rank believes only an echo of its
// own.
void Cluster::greet_all(const std::string& token) {
  for (int rank = 1; rank < placement_.size; ++rank) {
    const auto check = within(patience_s_, [&] {
      throw std::runtime_error(
          fmt::format("rank {} did not come to {} within --timeout: --out must be a folder that "
                      "all ranks share. If no launcher started this command, unset {}",
                      rank, folder_.string(), placement_.rank_variable));
    });
    std::optional<std::string> echoed;
    for (Backoff backoff; !find(fmt::format("{}-here-{}", token, rank)); backoff.pause()) {
      check();
      const auto theirs = find(fmt::format("hello-{}", rank));
      if (theirs && theirs != echoed) set(fmt::format("echo-{}", rank), *theirs + token);
      echoed = theirs;
    }
  }
  session_ = token + "-";
}

void Cluster::greet_rank_0(const std::string& token) {
  const auto check = within(patience_s_, [&] {
    throw std::runtime_error(fmt::format(
        "rank 0 did not come to {} within --timeout: --out must be a folder that all ranks share",
        folder_.string()));
  });
  set(fmt::format("hello-{}", placement_.rank), token);
  std::string echo;
  for (Backoff backoff; !echo.starts_with(token); backoff.pause()) {
    check();
    echo = find(fmt::format("echo-{}", placement_.rank)).value_or("");
  }
  session_ = echo.substr(token.size()) + "-";
  set(fmt::format("here-{}", placement_.rank), "");
}

// Some launchers say nothing of machines.
void Cluster::compare_hosts() {
  const std::string own = host_name();
  set(fmt::format("host-{}", placement_.rank), own);
  int before = 0;
  for (int rank = 0; rank < placement_.size; ++rank) {
    const bool is_here = await(fmt::format("host-{}", rank), rank, patience_s_) == own;
    placement_.spans_machines |= !is_here;
    if (is_here && rank < placement_.rank) ++before;
  }
  if (placement_.local_rank < 0) placement_.local_rank = before;
}

Cluster::~Cluster() { remove_folder(); }

void Cluster::remove_folder() noexcept {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
  if (made_parent_) fs::remove(folder_.parent_path(), ignored);  // only if it is empty
}

void Cluster::set(const std::string& key, std::string_view value) {
  os::write_file(folder_ / (session_ + key), value);
}

std::optional<std::string> Cluster::find(const std::string& key) {
  const fs::path path = folder_ / (session_ + key);
  std::error_code ignored;
  // Opening the folder makes NFS drop what it remembers about files that were not there.
  const fs::directory_iterator refresh(folder_, ignored);
  if (!fs::exists(path, ignored)) return {};
  return os::read_file(path, std::size_t{1} << 30);
}

std::string Cluster::await(const std::string& key, int from, double patience_s) {
  return get(key, within(patience_s, [&] {
               throw std::runtime_error(fmt::format(
                   "the process of rank {} has not answered for {} s", from, patience_s));
             }));
}

void Cluster::leave_together() {
  if (placement_.rank == 0) {
    for (int rank = 1; rank < placement_.size; ++rank)
      await(fmt::format("bye-{}", rank), rank, patience_s_);
    return remove_folder();
  }
  const std::string bye = fmt::format("bye-{}", placement_.rank);
  set(bye, "");
  bool patient = true;
  const auto check = within(patience_s_, [&] { patient = false; });
  for (Backoff backoff; patient && fs::exists(folder_ / (session_ + bye)); backoff.pause()) check();
}

}  // namespace ranksim::real

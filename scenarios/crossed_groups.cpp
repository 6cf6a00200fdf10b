// Each task has a group of its own, and a rank reduces first the task that it has most rows of.

#include <array>
#include <ranksim/ranksim.hpp>

namespace crossed_groups {

using namespace ranksim;

constexpr std::size_t kTasks = 2;
using Counts = std::array<std::int64_t, kTasks>;

Counts count_rows(const Shard& shard) {
  Counts rows{};
  for (const Batch& batch : shard) {
    for (const std::size_t task : batch.column<std::size_t>("task")) ++rows.at(task);
  }
  return rows;
}

Counts reduce_from(Comm& comm, Counts rows, std::size_t first_task) {
  std::array groups{comm.split(0, 0, "captioning").value(), comm.split(0, 0, "retrieval").value()};
  for (std::size_t done = 0; done < kTasks; ++done) {
    const std::size_t task = (first_task + done) % kTasks;
    groups.at(task).all_reduce(rows.at(task));
  }
  return rows;
}

Counts faulty(Comm& comm, const Shard& shard) {
  const Counts rows = count_rows(shard);
  return reduce_from(comm, rows, rows[1] > rows[0] ? 1 : 0);
}

Counts fixed(Comm& comm, const Shard& shard) { return reduce_from(comm, count_rows(shard), 0); }

RANKSIM_REGISTER(Scenario("crossed_groups", faulty)
                     .fixed_by(fixed)
                     .summary("Two groups are used in opposite order")
                     .column("task", integers(0, kTasks - 1))
                     .example("3,2", {{"task", {0, 0, 1, 1, 1}}}));

}  // namespace crossed_groups

#include "real/rank_process.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "sim/os/interrupts.hpp"
#include "sim/os/spelling.hpp"

namespace ranksim::real {

RankProcess::RankProcess(int rank, bool quiet, const std::function<void(Log&)>& life)
    : rank_(rank), child_([&] {
        os::expect_crashes();
        os::InterruptGuard::leave_to_parent();
        if (quiet) dup2(errors_.fd(), STDERR_FILENO);
        life(*log_);
        return std::string();
      }) {}

Record RankProcess::record() const {
  const std::optional<int> status = child_.status();
  Record record = log_->read();
  if (!status && log_->order == Log::Order::leave) record.stage = Record::Stage::closing;
  const bool left_when_told = log_->order == Log::Order::leave && status == 0;
  if (!status || left_when_told || record.stage == Record::Stage::raised ||
      record.stage == Record::Stage::unsupported) {
    return record;
  }
  record.stage = Record::Stage::died;
  record.text = os::describe_exit(*status);
  const std::string errors(os::trimmed(errors_.content()));
  if (!errors.empty())
    record.text.append(": ").append(os::split(errors, '\n').back().substr(0, 600));
  return record;
}

}  // namespace ranksim::real

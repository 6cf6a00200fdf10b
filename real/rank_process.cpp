#include "real/rank_process.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "real/interrupts.hpp"
#include "sim/scenario/endings.hpp"
#include "sim/scenario/spelling.hpp"

namespace ranksim::real {

RankProcess::RankProcess(int rank, bool quiet, const std::function<void(Log&)>& life)
    : rank_(rank) {
  // In memory, so that there is no file to leave behind.
  if (quiet)
    errors_ = {fdopen(memfd_create("stderr", MFD_CLOEXEC), "r"),
               [](std::FILE* file) { return std::fclose(file); }};
  child_ = fiber::Child::start([&] {
    InterruptGuard::leave_to_parent();
    if (errors_) dup2(fileno(errors_.get()), STDERR_FILENO);
    life(*log_);
    return 1;
  });
}

std::string RankProcess::last_words() const {
  if (!errors_) return {};
  const int file = fileno(errors_.get());
  std::array<char, 600> tail{};
  const off_t from = std::max<off_t>(lseek(file, 0, SEEK_END) - static_cast<off_t>(tail.size()), 0);
  const ssize_t size = std::max<ssize_t>(pread(file, tail.data(), tail.size(), from), 0);
  const std::string_view text = scenario::trimmed({tail.data(), static_cast<std::size_t>(size)});
  return std::string(scenario::trimmed(text.substr(text.rfind('\n') + 1)));
}

Record RankProcess::record() const {
  const std::optional<int> status = child_->status();
  Record record = log_->read();
  if (!status && log_->order == Log::Order::leave) record.stage = Record::Stage::closing;
  const bool left_when_told = log_->order == Log::Order::leave && status == 0;
  if (!status || left_when_told || record.stage == Record::Stage::raised ||
      record.stage == Record::Stage::unsupported) {
    return record;
  }
  record.stage = Record::Stage::died;
  record.text = scenario::describe_exit(*status);
  if (const std::string words = last_words(); !words.empty()) record.text += ": " + words;
  return record;
}

}  // namespace ranksim::real

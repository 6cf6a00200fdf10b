#include "fuzz/search.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <deque>
#include <memory>

#include "sim/fiber/shared.hpp"
#include "sim/fiber/supervisor.hpp"

namespace ranksim::fuzz {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::uint64_t kCasesInChunk = 32;
constexpr std::chrono::milliseconds kProgressEvery(100);

bool has_mixed_types(const scenario::Case& input) {
  const Batch* first = nullptr;
  for (const Batch& batch : input.batches) {
    if (batch.empty()) continue;
    if (first == nullptr) first = &batch;
    for (std::size_t i = 0; i < batch.columns().size(); ++i) {
      const std::vector<Scalar>& numbers = batch.columns()[i].numbers;
      if (!numbers.empty() && numbers[0].type() != first->columns()[i].numbers[0].type())
        return true;
    }
  }
  return false;
}

bool has_empty_rank(const detail::ScenarioSpec& spec, const scenario::Case& input) {
  if (spec.columns.empty()) return false;
  if (spec.shards_itself)
    return Shard(input.batches, input.parameters).rows() < static_cast<std::size_t>(input.ranks());
  for (int rank = 0; rank < input.ranks(); ++rank) {
    if (input.shard(rank).empty()) return true;
  }
  return false;
}

// Shared by all jobs.
struct Board {
  std::atomic<std::uint64_t> next{0};
  alignas(64) std::atomic<std::uint64_t> first_failure{kNoCase};

  void note_failure(std::uint64_t n) {
    for (std::uint64_t known = first_failure;
         n < known && !first_failure.compare_exchange_weak(known, n);) {
    }
  }
};

struct Job {
  std::atomic<std::uint64_t> running{0};  // the case that it is at
  Search found;
};

class Progress {
 public:
  explicit Progress(std::uint64_t total) : total_(total) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (shown_ != start_) std::fputs("\r\x1b[K", stderr);
  }

  void show(std::uint64_t done) {
    if (!on_terminal_ || Clock::now() - shown_ < kProgressEvery) return;
    shown_ = Clock::now();
    const double seconds = std::chrono::duration<double>(shown_ - start_).count();
    done = std::min(done, total_);
    fmt::print(stderr, "\r\x1b[K{}{} cases in {:.0f} s, {:.0f} a second", done,
               total_ < kNoCase / (1 << 20) ? fmt::format(" of {}", total_) : "", seconds,
               static_cast<double>(done) / seconds);
  }

 private:
  std::uint64_t total_;
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point shown_ = start_;
};

// Every case before the first failure is run by somebody, so that failure is the same for any
// number of jobs.
void work(Campaign& campaign, Clock::time_point start, Board& board, Job& job, Progress* progress) {
  const std::optional<double> time_s = campaign.options().time_s;
  const std::uint64_t size = campaign.size();
  Tape tape;
  while (true) {
    const std::uint64_t first = board.next.fetch_add(kCasesInChunk);
    for (std::uint64_t n = first; n < first + kCasesInChunk; ++n) {
      if (n >= size || n > board.first_failure.load(std::memory_order_relaxed)) return;
      if (time_s && n != 0 && std::chrono::duration<double>(Clock::now() - start).count() > *time_s)
        return;
      job.running.store(n, std::memory_order_relaxed);
      const scenario::Case input = campaign.case_at(n, tape);
      const Outcome outcome = campaign.subject().judge(input);
      if (outcome.verdict == Verdict::finding) {
        job.found.failed_at = n;
        job.found.probe = {outcome.verdict, failure_of(outcome), {}};
        return board.note_failure(n);
      }
      job.found.tally.add(
          n,
          {input.ranks(), has_empty_rank(campaign.subject().spec(), input), has_mixed_types(input)},
          outcome);
      if (progress != nullptr) progress->show(n);
    }
  }
}

Search search_in_children(Campaign& campaign, Progress& progress) {
  const Clock::time_point start = Clock::now();
  const fiber::Shared<Board> board;
  std::deque<fiber::Shared<Job>> jobs(campaign.sharing().jobs);
  std::vector<std::unique_ptr<fiber::Child>> children;
  children.reserve(jobs.size());
  for (const fiber::Shared<Job>& job : jobs) {
    children.push_back(fiber::Child::start([&] {
      work(campaign, start, *board, *job, nullptr);
      return 0;
    }));
  }

  Search all;
  while (std::any_of(children.begin(), children.end(),
                     [](const auto& child) { return bool(child); })) {
    fiber::Child::wait_for_any(children, kProgressEvery);
    progress.show(board->next);
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      Job& job = *jobs[i];
      if (!children[i]) continue;
      if (children[i]->has_ended()) {
        if (const auto crash = children[i]->wait().crash) {
          job.found.failed_at = job.running;
          job.found.probe = probe_of(*crash);
          board->note_failure(job.found.failed_at);
        }
        all.tally.add(job.found.tally);
        if (job.found.failed_at < all.failed_at) {
          all.failed_at = job.found.failed_at;
          all.probe = job.found.probe;
        }
        children[i].reset();
      } else if (job.running > board->first_failure) {
        children[i].reset();  // it may be stalled in a case that no longer matters
      }
    }
  }
  return all;
}

}  // namespace

Search search(Campaign& campaign) {
  Progress progress(campaign.size());
  if (campaign.subject().isolated()) return search_in_children(campaign, progress);
  Board board;
  Job job;
  work(campaign, Clock::now(), board, job, &progress);
  return job.found;
}

}  // namespace ranksim::fuzz

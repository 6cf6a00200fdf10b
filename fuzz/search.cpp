#include "fuzz/search.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <memory>

#include "fuzz/progress.hpp"
#include "sim/fiber/shared.hpp"
#include "sim/fiber/supervisor.hpp"

namespace ranksim::fuzz {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::uint64_t kCasesInChunk = 32;
constexpr std::chrono::milliseconds kLookEvery(100);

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

std::uint64_t known_total(const Campaign& campaign) {
  return campaign.options().time_s && !campaign.options().cases ? 0 : campaign.size();
}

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
      if (const std::optional<Failure> failure = failure_of(outcome)) {
        job.found.failed_at = n;
        job.found.probe = {outcome.verdict, failure, {}};
        return board.note_failure(n);
      }
      job.found.tally.add(n, campaign.cases().traits_of(input), outcome);
      if (progress != nullptr) progress->show_cases(n, known_total(campaign));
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
    fiber::Child::wait_for_any(children, kLookEvery);
    progress.show_cases(board->next, known_total(campaign));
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
  Progress progress(STDERR_FILENO);
  if (campaign.subject().isolated()) return search_in_children(campaign, progress);
  Board board;
  Job job;
  work(campaign, Clock::now(), board, job, &progress);
  return job.found;
}

}  // namespace ranksim::fuzz

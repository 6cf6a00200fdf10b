#include "fuzz/campaign.hpp"

#include <fmt/format.h>

#include "fuzz/conclude.hpp"
#include "fuzz/saved_cases.hpp"
#include "fuzz/search.hpp"
#include "ranksim/error.hpp"
#include "sim/fiber/supervisor.hpp"
#include "sim/scenario/limits.hpp"

namespace ranksim::fuzz {
namespace {

constexpr std::uint64_t kDefaultCases = 10000;

const CheckOptions& with_sane_budget(const CheckOptions& options) {
  scenario::check_rank_count(options.ranks.fewest);
  scenario::check_rank_count(options.ranks.most);
  if (options.ranks.fewest > options.ranks.most) {
    throw InputError(fmt::format("the rank counts {}-{} are the wrong way round",
                                 options.ranks.fewest, options.ranks.most));
  }
  if (options.cases == 0U) throw InputError("a search needs at least 1 case");
  if (options.time_s && !(*options.time_s > 0)) throw InputError("a search needs a time above 0");
  return options;
}

}  // namespace

Campaign::Campaign(const Scenario& scenario, CheckOptions options, bool isolated, Sharing sharing)
    : options_(std::move(options)),
      sharing_(std::move(sharing)),
      subject_(scenario, scenario::settings_of(options_), isolated),
      draw_(subject_.spec(), with_sane_budget(options_).ranks, options_.parameters) {}

std::uint64_t Campaign::size() const {
  const std::uint64_t all = options_.cases.value_or(options_.time_s ? kNoCase - 1 : kDefaultCases);
  return all / sharing_.parts + (sharing_.part < all % sharing_.parts ? 1 : 0);
}

scenario::Case Campaign::case_at(std::uint64_t n, Tape& tape) {
  tape.start_fresh(detail::derive_seed(options_.seed, n * sharing_.parts + sharing_.part));
  return draw(tape);
}

int run_campaign(Campaign& campaign, const Publish& publish) {
  const Subject& subject = campaign.subject();
  std::vector<std::string> notices;
  std::uint64_t saved_tried = 0;
  for (SavedInput& saved : find_saved_cases(subject.spec(), campaign.options(), notices)) {
    ++saved_tried;
    const Probe probe = subject.probe(saved.input);
    if (!probe.failure) continue;
    return conclude(campaign, {std::move(saved.input), probe, {}, saved.file, saved_tried, notices},
                    publish);
  }

  const Search found = search(campaign);
  if (found.failed_at != kNoCase) {
    Tape tape;
    scenario::Case input = campaign.case_at(found.failed_at, tape);
    return conclude(
        campaign,
        {std::move(input), found.probe, tape.recording(), {}, found.failed_at + 1, notices},
        publish);
  }
  const auto finish = [&] {
    Tape tape;
    Outcome outcome = summarise(
        found.tally, [&](std::uint64_t n) { return subject.judge(campaign.case_at(n, tape)); });
    outcome.scenario = subject.spec().name;
    outcome.fixed_twin = subject.spec().is_fixed_twin;
    outcome.rules = subject.settings().rules;
    outcome.seed = campaign.options().seed;
    outcome.coverage->saved_cases = saved_tried;
    outcome.notices.insert(outcome.notices.begin(), notices.begin(), notices.end());
    return publish(std::move(outcome));
  };
  if (!subject.isolated()) return finish();
  const fiber::ChildEnd end = fiber::run_in_child(finish);
  if (end.crash) throw std::runtime_error("a case that had passed crashed when it was run again");
  return end.exit_code;
}

}  // namespace ranksim::fuzz

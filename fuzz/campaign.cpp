#include "fuzz/campaign.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "fuzz/conclude.hpp"
#include "fuzz/saved_cases.hpp"
#include "fuzz/search.hpp"
#include "ranksim/error.hpp"
#include "sim/fiber/supervisor.hpp"
#include "sim/scenario/example.hpp"
#include "sim/scenario/limits.hpp"

namespace ranksim::fuzz {
namespace {

constexpr std::uint64_t kDefaultCases = 10000;
constexpr std::uint64_t kCasesInNarrowerLayouts = 200;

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
      draw_(subject_.spec(), with_sane_budget(options_).ranks, options_.parameters,
            options_.layouts) {
  scenario::check_fiber_ranks(options_.ranks.most,
                              std::clamp<std::uint64_t>(size(), 1, sharing_.jobs));
}

std::uint64_t Campaign::size() const {
  const std::uint64_t all = options_.cases.value_or(options_.time_s ? kNoCase - 1 : kDefaultCases);
  return all / sharing_.parts + (sharing_.part < all % sharing_.parts ? 1 : 0);
}

scenario::Case Campaign::case_at(std::uint64_t n, Tape& tape) {
  return draw_.draw_nth(tape, options_.seed, n * sharing_.parts + sharing_.part);
}

bool Campaign::try_empty_batches() {
  const detail::ScenarioSpec& spec = subject_.spec();
  const bool runs_alone = spec.result_on != ResultOn::none || options_.ranks.contains(1);
  if (spec.columns.empty() || spec.shards_itself || options_.layouts != Layouts::any || !runs_alone)
    return true;
  const auto one_rank_with = [&](const char* shards) {
    return scenario::example_case(spec, {.shards = shards, .parameters = options_.parameters});
  };
  if (!subject_.refuses_empty_batches(one_rank_with("0+4+0+4+0"), one_rank_with("4+4")))
    return true;
  draw_.leave_out_empty_batches();
  return false;
}

std::optional<AlsoWith> Campaign::try_narrower_layouts(const Subject& subject,
                                                       const scenario::Case& failing,
                                                       const Failure& failure) const {
  if (subject.spec().columns.empty() || subject.spec().shards_itself ||
      failure.kind == FindingKind::stalled)
    return {};
  return fuzz::try_narrower_layouts([&](Layouts layouts) {
    if (fits(failing.layout(), layouts)) return true;
    CaseDraw narrower(subject.spec(), options_.ranks, options_.parameters, layouts);
    Tape tape;
    for (std::uint64_t n = 0; n < kCasesInNarrowerLayouts; ++n) {
      const Probe probe = subject.probe(narrower.draw_nth(tape, options_.seed, n), true);
      if (probe.failure && fail_alike(*probe.failure, failure)) return true;
    }
    return false;
  });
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

  if (!campaign.try_empty_batches()) notices.emplace_back(kNoEmptyBatchesNotice);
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

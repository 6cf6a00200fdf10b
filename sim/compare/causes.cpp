#include "sim/compare/causes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "sim/compare/pairing.hpp"
#include "sim/model/rank_text.hpp"
#include "sim/report/stacks.hpp"

namespace ranksim::compare {
namespace {

using watch::Circumstances;
using watch::Pass;

// How the samples that the many drew in one pass compare with the one rank's.
struct Scoring {
  const Pass* pass = nullptr;  // rank 0's
  bool is_whole = false;       // on both sides
  std::size_t expected = 0;
  std::size_t drawn = 0;
  std::size_t repeated = 0;
  std::size_t missed = 0;
  std::size_t foreign = 0;
};

const Pass* pass_like(const std::vector<Pass>& passes, const Pass& like, bool may_be_elsewhere) {
  auto found = std::ranges::find_if(passes, [&](const Pass& pass) {
    return pass.origin == like.origin && pass.loader == like.loader && pass.turn == like.turn;
  });
  if (found == passes.end() && may_be_elsewhere) {
    found = std::ranges::find_if(passes, [&](const Pass& pass) {
      return pass.dataset_size == like.dataset_size && pass.turn == like.turn;
    });
  }
  return found == passes.end() ? nullptr : &*found;
}

// Of the passes that rank 0 had begun before the line, the latest last.
std::vector<Scoring> scorings_before(const Runs& runs, const Line& line) {
  if (!runs.many.passes.contains(0) || !runs.one.passes.contains(0)) return {};
  std::vector<Scoring> scorings;
  for (const Pass& pass : runs.many.passes.at(0)) {
    const Pass* const alone = pass_like(runs.one.passes.at(0), pass, true);
    if (pass.began_at >= line.batches || alone == nullptr) continue;
    Scoring scoring{&pass, pass.is_complete && alone->is_complete, alone->samples.size()};
    std::map<Digest, std::ptrdiff_t> left;
    for (const Digest sample : alone->samples) ++left[sample];
    for (const auto& [rank, passes] : runs.many.passes) {
      const Pass* const own = pass_like(passes, pass, false);
      for (const Digest sample : own != nullptr ? own->samples : std::vector<Digest>()) {
        ++scoring.drawn;
        const auto known = left.find(sample);
        if (known == left.end()) ++scoring.foreign;
        if (known != left.end() && --known->second < 0) ++scoring.repeated;
      }
    }
    scoring.missed = scoring.expected - (scoring.drawn - scoring.foreign - scoring.repeated);
    scorings.push_back(scoring);
  }
  return scorings;
}

// The one rank gave the call just what rank 0 gave it, and from no more data. So the other ranks'
// inputs never reached the one rank.
bool is_made_up(const Runs& runs, const Exchange& call, const Number* expected) {
  const auto* const turns = at_like_path(runs.one.exchanges, call.path);
  if (turns == nullptr) {
    return expected != nullptr && call.input.size() == 1 && shows(*expected, call.input[0]) &&
           !call.output.empty() && !shows(*expected, call.output[0]);
  }
  const Exchange& alone = *turns->kept[std::min(call.turn, turns->kept.size() - 1)];
  return alone.given == call.given && alone.lineage == call.lineage;
}

// Every rank gave the call the same, and that seems to come of an earlier call on their samples.
bool reduces_again(const Runs& runs, const Line& line, const Exchange& call) {
  if (call.input.empty() || call.output.empty()) return false;
  const double given = call.input[0];
  if (std::abs(call.output[0] - runs.ranks * given) > 1e-5 * std::abs(given)) return false;
  return std::ranges::any_of(line.recent, [&](const auto& earlier) {
    return earlier->order < call.order && !is_made_up(runs, *earlier, nullptr) &&
           (given != std::round(given) ||
            (given > 1 && std::ranges::count(earlier->output, given) != 0));
  });
}

// Whether the ranks that have such a digest, and the one rank, have different ones.
bool differ_in(const Runs& runs, Digest Circumstances::*field) {
  std::set<Digest> all;
  for (const Transcript* run : {&runs.many, &runs.one}) {
    for (const auto& [rank, circumstances] : run->circumstances) all.insert(circumstances.*field);
  }
  all.erase(0);
  return all.size() > 1;
}

bool is_multiple(const Number* number, const Number* expected, double factor) {
  if (number == nullptr || expected == nullptr || expected->value == 0) return false;
  const double slack = number->unit + factor * expected->unit + 1e-5 * std::abs(number->value);
  return std::abs(number->value - factor * expected->value) <=
         std::min(slack, 0.01 * std::abs(number->value));
}

}  // namespace

Exchanges calls_behind(const Line& line, const Number* number) {
  Exchanges fresh;
  Exchanges sources;
  for (const auto& call : line.recent) {
    if (call->order >= line.fresh_from) fresh.push_back(call);
    const auto is_it = [&](double value) { return number != nullptr && shows(*number, value); };
    if (std::ranges::any_of(call->output, is_it)) sources.push_back(call);
  }
  return sources.empty() ? fresh : sources;
}

std::string excuse_for(const Runs& runs, const Line& line, const Number* number,
                       const Number* expected) {
  const Gradients& gradients = runs.one.gradients;
  if (const auto& excuse = gradients.excuse(); excuse && excuse->step <= line.steps + 1)
    return "of the training before it: " + excuse->reason;
  if (line.steps > gradients.steps()) return "the two sides take different numbers of steps";
  if (gradients.factor() != 1 && is_multiple(number, expected, gradients.factor()))
    return "it has the gradients' common factor";

  const std::vector<Scoring> scorings = scorings_before(runs, line);
  const bool has_loader = !scorings.empty();
  const bool has_repeats = has_loader && scorings.back().repeated != 0;
  const Exchanges calls = calls_behind(line, number);
  const auto is_foreign = [&](const Scoring& each) {
    return each.foreign != 0 && (each.is_whole || &each == &scorings.back());
  };
  if (std::ranges::any_of(scorings, is_foreign)) return "the two sides never saw the same samples";
  // Where a loader shows that the samples are the same, it does not matter how they were made.
  if (differ_in(runs, has_loader ? &Circumstances::late_draws : &Circumstances::draws)) {
    const std::string place = report::location_of(runs.many.circumstances.begin()->second.drawn_at);
    return "the ranks make different random draws" + (place.empty() ? "" : ", as at " + place);
  }
  if (differ_in(runs, &Circumstances::statistics))
    return "BatchNorm has statistics of each rank's own batches";
  const auto is_again = [&](const auto& call) { return reduces_again(runs, line, *call); };
  if (has_repeats || std::ranges::any_of(calls, is_again)) return {};
  const auto made_up = [&](const auto& call) { return is_made_up(runs, *call, expected); };
  if (!calls.empty() && std::ranges::all_of(calls, made_up))
    return "the script makes up its inputs from the rank, so the two sides never saw the same "
           "samples";
  if (is_multiple(number, expected, runs.ranks) && number->unit == 0)
    return "it counts something once for each rank";
  return {};
}

std::vector<std::string> causes_of(const Runs& runs, const Line& line, const Number* number,
                                   const Number* expected) {
  std::vector<std::string> causes;
  if (const std::vector<Scoring> scorings = scorings_before(runs, line); !scorings.empty()) {
    const Scoring& last = scorings.back();
    const std::string loader = report::location_of(last.pass->made_at);
    const std::string drawn = model::count_of(last.drawn, "sample");
    if (last.repeated != 0 && last.drawn == last.expected * static_cast<std::size_t>(runs.ranks) &&
        !last.pass->is_split) {
      causes = {fmt::format("Every rank scored every sample of the loader at {}.", loader)};
    } else if (last.repeated != 0 && last.missed == 0) {
      causes = {fmt::format("{} of {} {} scored twice: the sampler pads, in the loader at {}.",
                            last.repeated, drawn, last.repeated == 1 ? "was" : "were", loader),
                "Give each rank range(rank, len(dataset), world_size), or drop the repeats before "
                "you score, as Accelerate's gather_for_metrics does."};
    } else if (last.missed != 0) {
      causes = {fmt::format("No rank drew {} of the {} of the loader at {}, as with drop_last.",
                            last.missed, model::count_of(last.expected, "sample"), loader)};
    } else if (last.pass->samples.size() * static_cast<std::size_t>(runs.ranks) != last.drawn) {
      causes = {
          fmt::format("The ranks scored unequal shares of {}, so a mean of their means is "
                      "wrong. Reduce the sums and the counts, and then divide.",
                      drawn)};
    } else {
      causes = {
          fmt::format("Both sides scored the same {}, in other batches. If the last is shorter, a "
                      "mean of the batches' means is wrong.",
                      drawn)};
    }
  }
  if (is_multiple(number, expected, runs.ranks))
    causes.emplace_back("It is too large by the number of ranks: a sum may stand for a mean.");
  if (is_multiple(number, expected, 1.0 / runs.ranks))
    causes.emplace_back("It is too small by the number of ranks: a mean may stand for a sum.");
  return causes;
}

}  // namespace ranksim::compare

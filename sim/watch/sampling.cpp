#include "sim/watch/sampling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "sim/model/rank_text.hpp"
#include "sim/report/stacks.hpp"

namespace ranksim::watch {
namespace {

using model::count_of;

// With fewer, an order may repeat, or streams overlap, by chance.
constexpr std::size_t kFewestTellingSamples = 8;

// One pass of each rank of a team.
struct Epoch {
  std::vector<Rank> ranks;
  std::vector<const Pass*> passes;

  [[nodiscard]] const Pass& first() const { return *passes.front(); }

  template <class Test>
  [[nodiscard]] bool all(Test test) const {
    return std::ranges::all_of(passes, [&](const Pass* pass) { return test(*pass); });
  }

  [[nodiscard]] Finding warning(std::string message, std::vector<std::string> notes) const {
    return {.kind = FindingKind::bad_sampling,
            .severity = Severity::warning,
            .message = std::move(message),
            .sides = {side_at(ranks, "the loader is made here", first().made_at)},
            .notes = std::move(notes)};
  }
};

template <class Item>
std::size_t count_distinct(const std::vector<Item>& items) {
  return std::set(items.begin(), items.end()).size();
}

bool draw_alike(const Pass& a, const Pass& b) {
  return a.indices == b.indices && a.samples == b.samples;
}

// Ranks that draw alike may each go on with a part of every batch, and then count as one.
Epoch without_sharers(const Epoch& epoch) {
  Epoch kept{epoch.ranks, {}};
  for (const Pass* pass : epoch.passes) {
    const auto shares = [&](const Pass* other) {
      return draw_alike(*pass, *other) && pass->entered != other->entered;
    };
    if (std::ranges::none_of(kept.passes, shares)) kept.passes.push_back(pass);
  }
  return kept;
}

// How often each index of a dataset was drawn.
struct Tally {
  std::size_t drawn = 0;
  std::size_t distinct = 0;
  bool is_one_dataset = true;  // rather than one of its own on each rank
};

Tally tally_of(const Epoch& epoch) {
  Tally tally;
  std::map<std::int64_t, Digest> seen;
  for (const Pass* pass : epoch.passes) {
    tally.drawn += pass->indices.size();
    for (std::size_t i = 0; i < pass->indices.size(); ++i) {
      const Digest sample = pass->samples.at(i);
      tally.is_one_dataset &= seen.try_emplace(pass->indices[i], sample).first->second == sample;
    }
  }
  tally.distinct = seen.size();
  tally.is_one_dataset |= epoch.first().is_split;
  return tally;
}

const std::vector<std::string> kAdviceToShard{
    "The extra ranks add no data to a step.",
    "Give each rank its own share, with a DistributedSampler or by its rank in the stream."};

std::optional<Finding> judge_stream(const Epoch& epoch) {
  std::set<Digest> all;
  std::size_t drawn = 0;
  for (const Pass* pass : epoch.passes) {
    const std::size_t distinct = count_distinct(pass->samples);
    if (distinct * 2 <= pass->samples.size()) return {};  // its samples are too alike to tell
    all.insert(pass->samples.begin(), pass->samples.end());
    drawn += distinct;
  }
  const std::size_t padding = epoch.passes.size() * epoch.first().batch_size;
  const std::size_t repeats = drawn - all.size();
  const bool are_twins =
      epoch.all([&](const Pass& pass) { return draw_alike(pass, epoch.first()); });
  if (drawn < kFewestTellingSamples || (!are_twins && (repeats < padding || repeats * 3 < drawn)))
    return {};
  return epoch.warning(fmt::format("{} train on the same samples: only {} of {} are distinct",
                                   model::name_ranks(epoch.ranks), all.size(), drawn),
                       kAdviceToShard);
}

std::optional<Finding> judge_shares(const Epoch& epoch, std::string& notice) {
  const Pass& first = epoch.first();
  const Tally tally = tally_of(epoch);
  const auto size = static_cast<std::size_t>(first.dataset_size);
  const std::size_t repeats = tally.drawn - tally.distinct;
  const std::size_t missed = size - std::min(size, tally.distinct);
  const std::size_t slack = epoch.passes.size() * first.batch_size;
  const bool is_whole = epoch.all([](const Pass& pass) { return pass.is_complete; });
  if (first.is_split && !epoch.all([&](const Pass& pass) { return pass.subset == first.subset; })) {
    return epoch.warning(
        fmt::format("{} each take a share of a different subset, and so miss samples",
                    model::name_ranks(epoch.ranks)),
        {"A DistributedSampler needs the same dataset on every rank.",
         "Split the samples among the ranks once, and give random_split the same seed on all."});
  }
  if (!tally.is_one_dataset ||
      !epoch.all([&](const Pass& pass) { return pass.dataset_size == first.dataset_size; }))
    return {};

  const bool pads = is_whole && missed == 0 && repeats < std::max(slack, epoch.ranks.size());
  const bool are_twins = epoch.all([&](const Pass& pass) { return pass.indices == first.indices; });
  if (are_twins && tally.distinct > (pads ? first.batch_size : 1)) {
    return epoch.warning(fmt::format("{} train on the same samples, in the same order",
                                     model::name_ranks(epoch.ranks)),
                         kAdviceToShard);
  }
  if (pads && repeats != 0) {
    notice = fmt::format("the loader at {} pads: {} of {} in an epoch {} repeated",
                         report::location_of(first.made_at), repeats,
                         count_of(tally.drawn, "sample"), repeats == 1 ? "is" : "are");
  }
  const auto has_no_repeats = [](const Pass& pass) {
    return count_distinct(pass.indices) == pass.indices.size();
  };
  if (pads || !epoch.all(has_no_repeats)) return {};  // a sampler that replaces means to repeat
  if (repeats >= (is_whole && missed == 0 ? slack : epoch.ranks.size()) &&
      (is_whole || first.is_split)) {
    return epoch.warning(
        fmt::format(
            "in one epoch, {} train on {} of {} again{}", model::name_ranks(epoch.ranks), repeats,
            count_of(tally.drawn, "sample"),
            is_whole && missed != 0 ? fmt::format(", and miss {} of {}", missed, size) : ""),
        {"The ranks' shares overlap.",
         "Give every rank a DistributedSampler with the same seed and epoch, and with its own "
         "rank."});
  }
  // Dropping what does not fill a step is legal, and so is a sampler of a part of the dataset.
  if (!is_whole || !first.is_split || missed < slack + epoch.ranks.size()) return {};
  return epoch.warning(fmt::format("in one epoch, {} miss {} of {}", model::name_ranks(epoch.ranks),
                                   missed, count_of(size, "sample")),
                       {"The samples are split twice, or among more ranks than train together.",
                        "Split them once, among the ranks that average their gradients."});
}

std::optional<Finding> judge_order(const Epoch& epoch, const Epoch& before) {
  std::size_t samples = 0;
  for (std::size_t i = 0; i < epoch.passes.size(); ++i) {
    const Pass& pass = *epoch.passes[i];
    if (!pass.shuffles || pass.dataset != before.passes[i]->dataset ||
        pass.indices != before.passes[i]->indices)
      return {};
    samples += pass.indices.size();
  }
  if (samples < kFewestTellingSamples ||
      epoch.first().dataset_size < static_cast<std::int64_t>(kFewestTellingSamples))
    return {};
  return epoch.warning(
      "a loader that shuffles gives its samples in the same order in each epoch",
      {"Call the DistributedSampler's set_epoch before each epoch. Under a batch sampler, "
       "that is loader.batch_sampler.sampler."});
}

std::optional<Finding> judge_loader(const std::map<Rank, std::vector<Pass>>& passes,
                                    const std::set<Rank>& team, std::string& notice) {
  std::optional<Epoch> before;
  for (std::size_t turn = 0;; ++turn) {
    Epoch epoch;
    for (const Rank rank : team) {
      const auto own = passes.find(rank);
      if (own == passes.end() || turn >= own->second.size()) return {};
      epoch.ranks.push_back(rank);
      epoch.passes.push_back(&own->second[turn]);
    }
    const Epoch apart = without_sharers(epoch);
    std::optional<Finding> finding;
    if (apart.passes.size() > 1)
      finding = epoch.first().indices.empty() ? judge_stream(apart) : judge_shares(apart, notice);
    if (finding || (before && (finding = judge_order(epoch, *before)))) return finding;
    before = std::move(epoch);
  }
}

}  // namespace

void Sampling::add(Rank rank, const Pass& pass) {
  if (pass.trains) passes_[pass.origin][rank].push_back(pass);
}

void Sampling::add(const Averaging& averaging) {
  std::set<Rank> joined(averaging.ranks.begin(), averaging.ranks.end());
  std::erase_if(teams_, [&](const std::set<Rank>& team) {
    if (std::ranges::none_of(averaging.ranks, [&](Rank rank) { return team.contains(rank); }))
      return false;
    joined.insert(team.begin(), team.end());
    return true;
  });
  teams_.push_back(std::move(joined));
}

void Sampling::conclude(std::vector<Finding>& findings, std::vector<std::string>& notices) const {
  for (const auto& [loader, passes] : passes_) {
    std::string notice;
    std::optional<Finding> finding;
    for (const std::set<Rank>& team : std::set(teams_.begin(), teams_.end())) {
      if (!finding) finding = judge_loader(passes, team, notice);
    }
    if (finding) {
      findings.push_back(std::move(*finding));
    } else if (!notice.empty()) {
      notices.push_back(std::move(notice));
    }
  }
}

}  // namespace ranksim::watch

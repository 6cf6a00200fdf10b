#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fuzz/case_draw.hpp"
#include "fuzz/subject.hpp"

namespace ranksim::fuzz {

// What only the runner can ask of a search.
struct Sharing {
  unsigned jobs = 1;       // more than one needs an isolated subject
  std::uint64_t part = 0;  // this search takes the cases whose index is `part` modulo `parts`
  std::uint64_t parts = 1;
  std::string program;  // for the replay command; empty if there is no runner
};

// A search's subject, options and source of cases.
class Campaign {
 public:
  // Throws InputError on bad options.
  Campaign(const Scenario& scenario, CheckOptions options, bool isolated, Sharing sharing = {});
  Campaign(const Campaign&) = delete;
  Campaign& operator=(const Campaign&) = delete;

  [[nodiscard]] const Subject& subject() const { return subject_; }
  [[nodiscard]] const CheckOptions& options() const { return options_; }
  [[nodiscard]] const Sharing& sharing() const { return sharing_; }

  // How many cases this part has, and the n-th of them. It depends on the seed and on nothing else.
  [[nodiscard]] std::uint64_t size() const;
  scenario::Case case_at(std::uint64_t n, Tape& tape);

  [[nodiscard]] CaseDraw& cases() { return draw_; }

  // Tries empty batches on one rank. If the code does not take them, no case will have one, and it
  // returns false.
  bool try_empty_batches();

  // Whether the fault of a failing case also shows under narrower layouts. Nothing for a scenario
  // that has none.
  [[nodiscard]] std::optional<AlsoWith> try_narrower_layouts(const Subject& subject,
                                                             const scenario::Case& failing,
                                                             const Failure& failure) const;

 private:
  CheckOptions options_;
  Sharing sharing_;
  Subject subject_;
  CaseDraw draw_;
};

// A case that has failed once.
struct Lead {
  scenario::Case input;
  Probe probe;
  std::optional<scenario::Recording> choices{};  // without them it is not shrunk
  std::string file{};                            // if it is saved already
  std::uint64_t cases = 1;                       // that were tried, with this one
  std::vector<std::string> notices{};
};

// The saved cases, then fresh ones until one fails or the budget is spent.
int run_campaign(Campaign& campaign, const Publish& publish);

}  // namespace ranksim::fuzz

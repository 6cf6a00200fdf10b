#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "sim/process/mirror.hpp"
#include "sim/process/service.hpp"
#include "sim/process/shared_store.hpp"

namespace ranksim::process {

// Serves ranks that make calls on their own memory, as PyTorch programs do. Their buffers come with
// each call, and go back when they wait.
class TensorService {
 public:
  explicit TensorService(model::World& world);

  Response serve(Request& request, const Asker& asker);
  [[nodiscard]] std::uint64_t progress() const {
    return world_.calls() + settled_ + store_.changes();
  }
  [[nodiscard]] std::uint64_t trace_hash() const;
  [[nodiscard]] bool has_groups() const { return !groups_.empty(); }

 private:
  struct Loan {
    Range send;
    Range recv;
    bool blocks;  // so the rank cannot have changed it
  };

  struct Lender {
    Mirror mirror;
    std::multimap<Ticket, Loan> loans;
    model::Hash trace;
  };

  Response open_group(const OpenGroup& request);
  Response connect(const Connect& request, Rank rank);
  Response post(Post& request, const Asker& asker);
  Response bracket(const Bracket& request, Rank rank);
  Response wait(const Wait& request, const Asker& asker);
  Response access(const Access& request, Rank rank);

  std::optional<Answer> settle(Ticket ticket, const Asker& asker);
  bool refresh(const std::vector<Answer::Settled>& due, const Asker& asker);

  [[nodiscard]] Response unless_parked(Rank rank, const Stack& stack, Ticket ticket = 0);
  Lender& lender(Rank rank) { return lenders_[static_cast<std::size_t>(rank)]; }

  model::World& world_;
  Sites sites_;
  SharedStore store_;
  std::vector<Lender> lenders_;
  std::map<std::tuple<std::string, std::vector<Rank>, Rules>, model::GroupId> groups_;
  std::map<model::GroupId, std::set<int>> connected_;  // members
  std::uint64_t settled_ = 0;
};

}  // namespace ranksim::process

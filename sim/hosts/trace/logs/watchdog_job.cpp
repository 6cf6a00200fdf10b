// A rank prints only the call in which it has timed out, and nothing says who is in a group. So
// groups are pieced together, and calls are compared only where they are surely of one group.

#include "sim/hosts/trace/logs/watchdog_job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "sim/hosts/trace/record/scanner.hpp"
#include "sim/model/hash.hpp"
#include "sim/os/spelling.hpp"

namespace ranksim::trace {
namespace {

using model::CallKind;

constexpr std::pair<std::string_view, CallKind> kOpTypes[]{
    {"ALLREDUCE", CallKind::all_reduce},
    {"BROADCAST", CallKind::broadcast},
    {"REDUCE", CallKind::reduce},
    {"ALLGATHER", CallKind::all_gather},
    {"_ALLGATHER_BASE", CallKind::all_gather},
    {"REDUCE_SCATTER", CallKind::reduce_scatter},
    {"_REDUCE_SCATTER_BASE", CallKind::reduce_scatter},
    {"GATHER", CallKind::gather},
    {"SCATTER", CallKind::scatter},
    {"ALLTOALL_BASE", CallKind::all_to_all},
    {"ALLTOALL", CallKind::all_to_all},
    {"SEND", CallKind::send},
    {"RECV", CallKind::recv}};

std::optional<CallKind> kind_in(const Message& timeout) {
  for (const auto& [name, kind] : kOpTypes) {
    if (name == timeout.operation) return kind;
  }
  // Coalesced collectives have the sizes of their first tensors, and a batch of messages has none.
  if (!timeout.operation.ends_with("COALESCED") || !timeout.elements_in) return {};
  if (timeout.elements_in == timeout.elements_out) return CallKind::all_reduce;
  return timeout.elements_in < timeout.elements_out ? CallKind::all_gather
                                                    : CallKind::reduce_scatter;
}

// 0 unless the call's sizes show it.
int group_size_in(const Message& timeout) {
  const auto kind = kind_in(timeout);
  if (!timeout.elements_in || (kind != CallKind::all_gather && kind != CallKind::reduce_scatter))
    return 0;
  const auto [one, all] = std::minmax(*timeout.elements_in, *timeout.elements_out);
  return one != 0 && all % one == 0 && all / one > 1 && all / one <= kMostJobRanks
             ? static_cast<int>(all / one)
             : 0;
}

// A message's peer is not printed, and is known only in a group of two. Elsewhere `member_of_pair`
// is -1.
Form form_in(const Message& timeout, int member_of_pair, const Forms& forms) {
  using Fact = model::Recorded::Fact;
  const auto kind = kind_in(timeout);
  if (!kind || (is_p2p(*kind) && member_of_pair < 0))
    return unknown_form(os::folded(timeout.operation), timeout.stack);
  Form form{.call = {}, .stack = timeout.stack};
  model::CallExtras extras;
  extras.caller.name = forms.stack(timeout.stack).function;
  extras.recorded.lacks = {Fact::dtype, Fact::op, Fact::root};
  form.call.kind = *kind;
  form.call.count =
      (kind == CallKind::reduce_scatter ? timeout.elements_out : timeout.elements_in).value_or(0);
  if (!timeout.elements_in || kind == CallKind::all_to_all)
    extras.recorded.lacks = extras.recorded.lacks | model::SetOf{Fact::count};
  if (timeout.elements_in && timeout.operation == "ALLTOALL_BASE")
    extras.recorded.totals = {{*timeout.elements_in, *timeout.elements_out}};
  if (is_p2p(*kind))
    std::tie(form.call.member, form.call.peer) = std::pair(member_of_pair, 1 - member_of_pair);
  form.call.extras = std::make_shared<const model::CallExtras>(std::move(extras));
  return form;
}

// Groups are made with a stride, as a rule. If the known members keep one, so do the others.
void fill_by_stride(std::vector<Rank>& ranks, int job_size) {
  std::vector<std::pair<std::int64_t, std::int64_t>> known;
  for (std::size_t member = 0; member < ranks.size(); ++member) {
    if (ranks[member] != kSomeRank) known.emplace_back(member, ranks[member]);
  }
  if (known.size() < 2) return;
  const std::int64_t stride =
      (known[1].second - known[0].second) / (known[1].first - known[0].first);
  const auto rank_of = [&](std::int64_t member) {
    return known[0].second + (member - known[0].first) * stride;
  };
  const auto fits = [&](const auto& entry) { return rank_of(entry.first) == entry.second; };
  if (stride <= 0 || !std::ranges::all_of(known, fits) || rank_of(0) < 0 ||
      rank_of(std::ssize(ranks) - 1) >= job_size)
    return;
  for (std::size_t member = 0; member < ranks.size(); ++member)
    ranks[member] = static_cast<Rank>(rank_of(static_cast<std::int64_t>(member)));
}

class JobMaker {
 public:
  JobMaker(const Attempt& attempt, const WatchdogLog& log, Forms& forms)
      : log_(log), forms_(forms), job_(Source::watchdog, forms) {
    for (const Message& message : attempt) {
      if (!message.rank && !message.member) {
        job_.may_hide_ranks = true;
      } else if (rank_in(message) < kMostJobRanks && message.member.value_or(0) < kMostJobRanks) {
        (message.kind == Message::Kind::timeout ? timeouts_ : signals_).push_back(&message);
      }
    }
    job_.may_hide_ranks |= log.folds_lines;
    // A rank that was idle when the others gave up has come too late, whatever it did then.
    std::map<Rank, std::uint64_t> idle_at;
    for (const Message* signal : signals_) {
      if (signal->turn <= signal->finished_turn) idle_at[rank_in(*signal)] = signal->turn;
    }
    std::erase_if(timeouts_, [&](const Message* timeout) {
      const auto idle = idle_at.find(rank_in(*timeout));
      return timeout->is_on_world() && idle != idle_at.end() && timeout->turn > idle->second;
    });
  }

  Job make(LogPlace since, JobSize size) {
    has_subgroups_ = shows_subgroups();
    const auto is_gloos = [](const Message* timeout) { return timeout->library == Rules::gloo; };
    if (signals_.empty() && !timeouts_.empty() && std::ranges::all_of(timeouts_, is_gloos))
      rules_ = Rules::gloo;
    find_size(size);
    world_ = job_.add_group({"world", rules_, job_.world()});
    std::map<std::string, std::vector<const Message*>> by_group;
    for (const Message* timeout : timeouts_) {
      if (is_on_world(*timeout)) {
        add(*timeout, {world_, rank_in(*timeout)});
      } else if (timeout->group && !timeout->has_local_group && timeout->rank && timeout->member) {
        by_group[*timeout->group].push_back(timeout);
      } else {
        add_alone(*timeout);
      }
    }
    for (const auto& [name, timeouts] : by_group) add_subgroup(name, timeouts);
    for (const Message* signal : signals_) add_signal(*signal);
    for (const auto& [rank, words] : log_.last_errors) {
      const bool is_old = words.place.file == since.file && words.place < since;
      if (rank < job_.size() && !is_old) job_.of(rank).last_words = words.text;
    }
    return std::move(job_);
  }

 private:
  static Rank rank_in(const Message& message) {
    return message.is_on_world() && message.member
               ? *message.member
               : message.rank.value_or(message.member.value_or(0));
  }

  [[nodiscard]] bool is_on_world(const Message& timeout) const {
    return timeout.group ? timeout.is_on_world() : !has_subgroups_;
  }

  [[nodiscard]] Rank highest_rank() const {
    Rank highest = log_.highest_rank;
    for (const auto* messages : {&timeouts_, &signals_}) {
      for (const Message* message : *messages) highest = std::max(highest, rank_in(*message));
    }
    return highest;
  }

  // Old releases name no group, and then the default one is meant unless something says otherwise.
  [[nodiscard]] bool shows_subgroups() const {
    const Rank highest = highest_rank();
    std::map<Rank, const Message*> seen;
    return std::ranges::any_of(timeouts_, [&](const Message* timeout) {
      if (timeout->group) return !timeout->is_on_world();
      const Message& first = *seen.try_emplace(rank_in(*timeout), timeout).first->second;
      const bool is_other = !is_copy(first, *timeout) && !is_queued_behind(*timeout, first);
      const int size = group_size_in(*timeout);
      return is_other || (size != 0 && size <= highest) ||
             (timeout->rank && timeout->member && timeout->rank != timeout->member);
    });
  }

  void find_size(JobSize size) {
    int of_world = size.largest_group;
    for (const Message* timeout : timeouts_) {
      if (is_on_world(*timeout)) of_world = std::max(of_world, group_size_in(*timeout));
    }
    for (const Message& creation : log_.messages) {
      if (!creation.group || creation.is_on_world())
        of_world = std::max(of_world, creation.group_size);
    }
    const int shown = highest_rank() + 1;
    job_.set_size(std::max(shown, of_world), of_world >= shown, size.given);
  }

  void add(const Message& timeout, Membership membership) {
    RankRecord& self = job_.of(rank_in(timeout));
    self.extent = RankRecord::Extent::to_the_end;
    const std::vector<Rank>& ranks = job_.groups[membership.group].ranks;
    const bool is_pair = ranks.size() == 2 && std::ranges::count(ranks, kSomeRank) == 0;
    const int member_of_pair = is_pair ? membership.member : -1;
    model::Hash key;
    key.add(timeout.operation);
    for (const std::uint64_t word :
         {timeout.elements_in.value_or(-1), timeout.elements_out.value_or(-1),
          std::uint64_t{timeout.stack}, static_cast<std::uint64_t>(member_of_pair)})
      key.add(word);
    Record record{.form = forms_.add_form(key.value(),
                                          [&] { return form_in(timeout, member_of_pair, forms_); }),
                  .progress = Progress::pending};
    // Messages have a count of their own, which no other rank shares.
    const auto kind = kind_in(timeout);
    if (kind ? !is_p2p(*kind) : timeout.operation != "COALESCED") record.turn = timeout.turn;

    const auto [known, is_new] =
        records_.try_emplace({rank_in(timeout), membership.group}, self.calls.size());
    record.membership = is_new ? self.join(membership) : self.calls[known->second].membership;
    if (is_new) return self.calls.push_back(record);
    Record& first = self.calls[known->second];
    if (record.turn != 0 && (record.turn < first.turn || !forms_[first.form].is_known))
      first = record;
  }

  void add_alone(const Message& timeout) {
    const std::string name =
        timeout.group ? name_torch_group(*timeout.group, timeout.description, {}) : "not named";
    add(timeout, {job_.add_group({name, rules_, {rank_in(timeout), kSomeRank}}), 0});
    job_.may_hide_ranks |= !timeout.rank;
    if (job_.doubts.empty() && !timeout.operation.empty())
      job_.doubts.emplace_back(
          "the log does not say which calls are on one group, so they cannot be compared");
  }

  void add_subgroup(const std::string& name, const std::vector<const Message*>& timeouts) {
    int size = 0;
    for (const Message* timeout : timeouts) size = std::max(size, group_size_in(*timeout));
    for (const Message& creation : log_.messages) {
      if (creation.group == name && creation.group_size <= kMostJobRanks)
        size = std::max(size, creation.group_size);
    }
    std::vector<Rank> ranks(static_cast<std::size_t>(size), kSomeRank);
    std::map<Rank, int> members;
    bool is_one_group = true;
    for (const Message* timeout : timeouts) {
      const auto member = static_cast<std::size_t>(*timeout->member);
      ranks.resize(std::max(ranks.size(), member + 1), kSomeRank);
      const Rank before = std::exchange(ranks[member], *timeout->rank);
      is_one_group &=
          (before == kSomeRank || before == timeout->rank) &&
          members.try_emplace(*timeout->rank, *timeout->member).first->second == timeout->member;
    }
    if (!is_one_group || std::ssize(ranks) > job_.size() + size) {
      for (const Message* timeout : timeouts) add_alone(*timeout);
      return;
    }
    fill_by_stride(ranks, job_.size());
    if (std::ssize(ranks) != size) ranks.push_back(kSomeRank);
    std::string shown = name_torch_group(name, timeouts.front()->description, ranks);
    const GroupId id = job_.add_group({std::move(shown), rules_, std::move(ranks)});
    for (const Message* timeout : timeouts) add(*timeout, {id, *timeout->member});
  }

  // A rank with nothing pending on the default group may be waiting in another.
  void add_signal(const Message& signal) {
    const Rank rank = rank_in(signal);
    RankRecord& self = job_.of(rank);
    const bool is_idle = signal.turn <= signal.finished_turn;
    if (!self.calls.empty() || (is_idle && has_subgroups_)) return;
    self.extent = RankRecord::Extent::to_the_end;
    self.calls.push_back({.turn = signal.finished_turn + (is_idle ? 0 : 1),
                          .form = forms_.add_form(0, [] { return unknown_form(""); }),
                          .membership = self.join({world_, rank}),
                          .progress = is_idle ? Progress::finished : Progress::pending});
  }

  const WatchdogLog& log_;
  Forms& forms_;
  Job job_;
  std::vector<const Message*> timeouts_;
  std::vector<const Message*> signals_;
  bool has_subgroups_ = false;
  Rules rules_ = Rules::nccl;
  GroupId world_ = 0;
  std::map<std::pair<Rank, GroupId>, std::size_t> records_;  // each rank's first call on a group
};

}  // namespace

Job job_of_attempt(const Attempt& attempt, const WatchdogLog& log, LogPlace since, JobSize size,
                   Forms& forms) {
  return JobMaker(attempt, log, forms).make(since, size);
}

}  // namespace ranksim::trace

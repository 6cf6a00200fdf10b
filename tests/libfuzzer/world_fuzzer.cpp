// Any steps on any buffers, legal or not: World stays within the memory that it is given, explains
// every blocked rank, and gives one report under two opposite schedules.

#include <array>
#include <cstdio>
#include <cstdlib>
#include <span>

#include "sim/model/world.hpp"

namespace {

using namespace ranksim;
using namespace ranksim::model;

class ScriptedRank {
 public:
  ScriptedRank(Rank rank, std::span<const std::uint8_t> script)
      : rank_(rank), script_(script), places_{{kWorldGroup, rank}} {}

  void step(World& world) {
    if (std::exchange(joining_, false) && world.reply(rank_).member >= 0)
      places_.push_back(world.reply(rank_));
    if (script_.empty()) return world.finish(rank_);
    const Site site{"script", "", static_cast<int>(take(3)) + 1};
    const Ticket ticket = tickets_[take(tickets_.size())];
    switch (take(12)) {
      case 0: return world.group_start(rank_, site);
      case 1: return tickets_.push_back(world.group_end(rank_, site));
      case 2: return ticket == 0 ? void() : world.wait(rank_, ticket, site);
      case 3: return world.forget_buffers(rank_, ticket);
      case 4:
        return world.use(rank_, memory_.data() + 8 * take(8), 8, static_cast<Use>(take(3)), site);
      case 5:
      case 6:
      case 7: {
        Buffers buffers = make_call(world, site);
        return makes_group(call_.kind) ? void()
                                       : tickets_.push_back(world.post(rank_, call_, buffers));
      }
      default: {
        Buffers buffers = make_call(world, site);
        joining_ = makes_group(call_.kind);
        return world.call(rank_, call_, buffers);
      }
    }
  }

 private:
  std::size_t take(std::size_t bound) {
    if (script_.empty()) return 0;
    const std::size_t byte = script_.front();
    script_ = script_.subspan(1);
    return byte % bound;
  }

  // Zeros give a valid call, so that scripts get past the local checks.
  Buffers make_call(const World& world, const Site& site) {
    const Reply place = places_[take(places_.size())];
    const auto size = static_cast<std::size_t>(world.size_of_group(place.group));
    call_ = {};
    call_.kind =
        static_cast<CallKind>(take(static_cast<std::size_t>(CallKind::check_rng_sync) + 1));
    call_.group = place.group;
    call_.member = place.member;
    call_.site = site;
    if (!moves_data(call_.kind)) {
      auto extras = std::make_shared<CallExtras>();
      extras->color = static_cast<int>(take(3)) - 1;
      extras->members = {static_cast<int>(take(size + 1))};
      extras->rng_seed = take(2);
      call_.extras = extras;
      return {};
    }
    call_.dtype = static_cast<DType>(take(kDTypeCount));
    if (reduces(call_.kind)) call_.op = static_cast<Op>(take(9));
    if (has_root(call_.kind) || is_p2p(call_.kind)) call_.peer = static_cast<int>(take(size + 1));
    if (is_p2p(call_.kind)) call_.tag = static_cast<int>(take(2));
    call_.count = (1 + take(3)) % 3 * (call_.kind == CallKind::all_to_all ? size : 1);
    const bool spreads = call_.kind == CallKind::scatter || call_.kind == CallKind::reduce_scatter;
    const bool gathers = call_.kind == CallKind::gather || call_.kind == CallKind::all_gather;
    const std::size_t send = 8 * take(16);
    return {.send = memory_.data() + send,
            .recv = memory_.data() + 8 * (15 - take(16)),
            .send_bytes = call_.bytes() * (spreads ? size : 1),
            .recv_bytes = call_.bytes() * (gathers ? size : 1),
            .send_dtype = call_.dtype,
            .recv_dtype = call_.dtype};
  }

  Rank rank_;
  std::span<const std::uint8_t> script_;
  std::vector<Reply> places_;
  std::vector<Ticket> tickets_{0};
  std::vector<std::byte> memory_ = std::vector<std::byte>(15 * 8 + 64, std::byte{0x47});
  Call call_;
  bool joining_ = false;
};

// Ranks run either one script, so that their calls meet, or a share of it each.
std::string report_of(std::uint8_t setup, std::span<const std::uint8_t> script, bool last_first) {
  const int size = 1 + setup % 4;
  World world({.ranks = size, .rules = (setup & 4) != 0 ? Rules::gloo : Rules::nccl});
  const std::size_t share = script.size() / static_cast<std::size_t>(size);
  std::vector<ScriptedRank> ranks;
  ranks.reserve(4);
  for (Rank rank = 0; rank < size; ++rank) {
    ranks.emplace_back(rank,
                       (setup & 8) != 0 ? script : script.subspan(share * ranks.size(), share));
  }
  for (std::vector<Rank>& runnable = world.runnable(); !runnable.empty();) {
    const auto chosen = last_first ? runnable.end() - 1 : runnable.begin();
    const Rank rank = *chosen;
    runnable.erase(chosen);
    while (world.status(rank) == Status::runnable)
      ranks[static_cast<std::size_t>(rank)].step(world);
  }
  Outcome outcome;
  world.diagnose(outcome);
  return to_text(outcome);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  const std::string one = report_of(data[0], {data + 1, size - 1}, false);
  const std::string other = report_of(data[0], {data + 1, size - 1}, true);
  if (one == other) return 0;
  std::fprintf(stderr, "%s\nbut under another schedule:\n\n%s", one.c_str(), other.c_str());
  std::abort();
}

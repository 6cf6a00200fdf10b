#include "sim/model/key_watch.hpp"

#include <algorithm>
#include <tuple>

#include "sim/model/sides.hpp"

namespace ranksim::model {
namespace {

constexpr std::size_t kMostUnbalancedKeys = 1 << 16;

const Key* key_in(const Call& call, const std::string& slot) {
  const std::vector<Key>& keys = call.extra().caller.keys;
  const auto found =
      std::find_if(keys.begin(), keys.end(), [&](const Key& key) { return key.slot == slot; });
  return found == keys.end() ? nullptr : &*found;
}

// "rank3" on member 3 and "rank4" on member 4 are one key.
bool differ_only_by_member(const std::vector<std::string>& texts) {
  const auto without_number = [&](std::size_t member) {
    std::string text = texts[member];
    const std::string number = std::to_string(member);
    const std::size_t at = text.rfind(number);
    return at == std::string::npos ? text : text.erase(at, number.size());
  };
  for (std::size_t member = 1; member < texts.size(); ++member) {
    if (without_number(member) != without_number(0)) return false;
  }
  return true;
}

bool agree(std::span<const Key* const> keys) {
  return std::all_of(keys.begin(), keys.end(),
                     [&](const Key* key) { return key->text == keys[0]->text; });
}

KeyWatch::Clash clash_of(std::span<const Key* const> keys, Meeting calls, std::uint64_t round) {
  KeyWatch::Clash clash;
  clash.round = round;
  for (const Call* call : calls) clash.calls.push_back(*call);
  for (const Key* key : keys) clash.texts.push_back(key->text);
  return clash;
}

bool is_worse(const KeyWatch::Clash& a, const std::optional<KeyWatch::Clash>& b) {
  return !b || std::tie(b->evidence, a.round) < std::tie(a.evidence, b->round);
}

}  // namespace

void KeyWatch::add(Meeting calls, std::span<const Port> ports, std::uint64_t round) {
  if (!moves_data(calls[0]->kind)) return;
  const int root = calls[0]->peer;  // keys may well go round with the root
  std::vector<const Key*> keys(calls.size());
  for (const Key& first : calls[0]->extra().caller.keys) {
    std::transform(calls.begin(), calls.end(), keys.begin(),
                   [&](const Call* call) { return key_in(*call, first.slot); });
    if (std::find(keys.begin(), keys.end(), nullptr) != keys.end()) continue;
    if (first.packs) {
      if (reduces(calls[0]->kind) && !agree(keys))
        note(clash_of(keys, calls, round), Evidence::proven);
      continue;
    }
    const bool binds = first.selects || first.stores;
    if (!binds && !reduces(calls[0]->kind)) continue;
    follow(tracks_[{first.slot, root}], keys, calls, !binds && some_member_may_idle(calls, ports),
           round);
  }
  if (!reduces(calls[0]->kind)) return;  // the other calls may carry their values' names along

  // Branches of one function are often one call. Different functions reduce different things.
  const Site& first = calls[0]->site;
  const bool apart = std::any_of(calls.begin(), calls.end(), [&](const Call* call) {
    return std::string_view(call->site.function) != first.function;
  });
  if (!apart && !calls[0]->extra().caller.keys.empty()) return;  // the keys say more
  std::vector<Key> lines;
  lines.reserve(calls.size());
  for (const Call* call : calls) lines.push_back({"", location_of(call->site), apart});
  std::transform(lines.begin(), lines.end(), keys.begin(), [](const Key& key) { return &key; });
  follow(tracks_[{"", root}], keys, calls, some_member_may_idle(calls, ports), round);
}

void KeyWatch::follow(Track& track, std::span<const Key* const> keys, Meeting calls, bool lopsided,
                      std::uint64_t round) {
  if (agree(keys)) {
    track.agreed = true;
    return;
  }
  if (!track.open) track.open.emplace(Stretch()).first = clash_of(keys, calls, round);
  Stretch& stretch = *track.open;
  if (stretch.balance.size() > kMostUnbalancedKeys) return;
  stretch.all_lopsided &= lopsided;
  for (std::size_t member = 0; member < keys.size(); ++member) {
    stretch.all_bind &= keys[member]->selects || keys[member]->stores;
    track.stores |= keys[member]->stores;
    track.literal |= keys[member]->literal;
    if (keys[member]->text == keys[0]->text) continue;
    for (const auto& [key, step] : {std::pair(keys[member], 1), std::pair(keys[0], -1)}) {
      const auto entry = stretch.balance.try_emplace({member, key->text}).first;
      if ((entry->second += step) == 0) stretch.balance.erase(entry);
    }
  }
  if (!stretch.balance.empty()) return;
  if (!stretch.all_lopsided)
    note(stretch.first, stretch.all_bind ? Evidence::proven : Evidence::crossed);
  track.open.reset();
}

void KeyWatch::note(Clash clash, Evidence evidence) {
  clash.evidence = evidence;
  if (is_worse(clash, crossed_)) crossed_ = std::move(clash);
}

std::optional<KeyWatch::Clash> KeyWatch::worst() const {
  std::optional<Clash> found = crossed_;
  for (const auto& [slot, track] : tracks_) {
    if (slot.first.empty() || !track.open) continue;
    if (!track.stores && !(track.agreed && track.open->all_bind)) continue;
    Clash clash = track.open->first;
    if (!reduces(clash.calls[0].kind)) continue;
    if (!track.literal && differ_only_by_member(clash.texts)) continue;
    clash.evidence = Evidence::differ;
    if (is_worse(clash, found)) found = std::move(clash);
  }
  return found;
}

}  // namespace ranksim::model

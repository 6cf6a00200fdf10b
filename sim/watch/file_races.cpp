#include "sim/watch/file_races.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "sim/report/stacks.hpp"

namespace ranksim::watch {
namespace {

using Use = FileUse::Kind;

// Past this, files that are only looked at are no longer remembered; at twice this, no others are.
constexpr std::size_t kMostFiles = 20000;
constexpr std::size_t kMostRaces = 64;

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/')); }
std::string suffix_of(const std::string& path) { return std::filesystem::path(path).extension(); }

const char* verb_of(Use use) {
  switch (use) {
    case Use::read: return "reads";
    case Use::test: return "tests for";
    case Use::list: return "looks for";
    case Use::write: return "writes";
    default: return "replaces or removes";
  }
}

}  // namespace

void FileRaces::add(Rank rank, FileUse use) {
  const bool looks = use.kind <= Use::list;
  Deed deed{rank, 0, std::move(use)};
  if (!looks) deed.before = clocks_.of(rank);
  deed.number = clocks_.count_deed(rank);
  if (files_.size() >= kMostFiles * (looks ? 1 : 2) && !files_.contains(deed.use.path)) return;
  File& file = files_[deed.use.path];
  if (deed.use.kind == Use::lock) {
    // A lock may be given up unseen, by closing it, so all that its holders have done comes first.
    for (const Rank other : file.lockers) clocks_.of(rank).join(clocks_.of(other));
    file.lockers.insert(rank);
  } else if (!looks) {
    change(file, std::move(deed));
  } else {
    deed.use.kind == Use::list ? list(deed) : look(file, deed);
    file.looks[rank] = std::move(deed);
  }
}

std::string FileRaces::file_left_behind() const {
  namespace fs = std::filesystem;
  const auto fills = [](const auto& change) { return change.second.use.kind != Use::make_folder; };
  for (const auto& [path, file] : files_) {
    std::error_code absent;
    if (std::ranges::any_of(file.changes, fills) &&
        (fs::is_regular_file(path, absent) || fs::is_directory(path, absent)))
      return path;
  }
  return {};
}

// What the changer did before has happened. A file that is written in place may still be
// unfinished.
void FileRaces::hear_of(const Deed& change, const Deed& poll) {
  Moment heard = change.before;
  if (change.use.kind != Use::write || poll.use.kind == Use::read) {
    heard.known.resize(std::max(heard.known.size(), static_cast<std::size_t>(change.rank) + 1));
    heard.known[static_cast<std::size_t>(change.rank)] = change.number;
  }
  clocks_.of(poll.rank).join(heard);
}

void FileRaces::look(File& file, const Deed& deed) {
  if (deed.use.polls) {  // which its first look may not have shown
    std::erase_if(races_, [&](const auto& entry) {
      const Deed& first = entry.second.first;
      return first.rank == deed.rank && first.use.path == deed.use.path &&
             first.use.stack == deed.use.stack;
    });
  }
  for (const auto& [rank, change] : file.changes) {
    if (clocks_.of(deed.rank).knows(rank, change.number)) continue;
    if (deed.use.polls) {
      hear_of(change, deed);
      file.pollers.insert(deed.rank);
    } else if (deed.use.kind != Use::test || !file.pollers.contains(deed.rank)) {
      note_race(deed, change);
    }
  }
  const auto folder = files_.find(folder_of(deed.use.path));
  if (deed.use.kind != Use::read || file.changes.empty() || folder == files_.end()) return;
  if (const auto listing = folder->second.looks.find(deed.rank);
      listing != folder->second.looks.end() && listing->second.use.kind == Use::list)
    listing->second.suffixes.insert(suffix_of(deed.use.path));
}

void FileRaces::list(const Deed& deed) {
  if (!deed.use.polls) return;
  const std::string start = deed.use.path + "/";
  for (auto file = files_.lower_bound(start);
       file != files_.end() && file->first.starts_with(start); ++file) {
    for (const auto& [rank, change] : file->second.changes) hear_of(change, deed);
  }
}

void FileRaces::change(File& file, Deed deed) {
  const auto is_unordered = [&](const Deed& look) {
    return !look.use.polls && !clocks_.of(deed.rank).knows(look.rank, look.number);
  };
  for (const auto& [rank, look] : file.looks) {
    if (is_unordered(look)) note_race(look, deed);
  }
  // A listing counts only if its rank went on to read files like this one.
  if (const auto folder = files_.find(folder_of(deed.use.path)); folder != files_.end()) {
    for (const auto& [rank, look] : folder->second.looks) {
      if (look.suffixes.contains(suffix_of(deed.use.path)) && is_unordered(look))
        note_race(look, deed);
    }
  }
  file.pollers.clear();
  file.changes[deed.rank] = std::move(deed);
}

void FileRaces::note_race(const Deed& look, const Deed& change) {
  // Ranks may all make sure of a folder.
  if (change.use.kind == Use::make_folder || races_.size() == kMostRaces) return;
  races_.try_emplace({report::location_of(look.use.stack), report::location_of(change.use.stack)},
                     look, change);
}

std::vector<Finding> FileRaces::findings() const {
  std::vector<Finding> findings;
  for (const auto& [lines, race] : races_) {
    const auto& [look, change] = race;
    if (!files_.at(change.use.path).lockers.empty()) continue;
    const std::string name = std::filesystem::path(change.use.path).filename();
    const auto side_of = [&](const Deed& deed) {
      return side_at({deed.rank}, fmt::format("{} {}", verb_of(deed.use.kind), name),
                     deed.use.stack);
    };
    findings.push_back(
        {.kind = FindingKind::file_race,
         .severity = Severity::warning,
         .message =
             fmt::format("rank {} {} {}, which rank {} {}, and no call orders the two", look.rank,
                         verb_of(look.use.kind), name, change.rank, verb_of(change.use.kind)),
         .sides = {side_of(look), side_of(change)},
         .notes = {"In a real job it may find the old file, a part of the new one, or none.",
                   "Put a barrier between the two. To wait by polling, write the file under "
                   "another name and rename it."}});
  }
  return findings;
}

}  // namespace ranksim::watch

#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "sim/watch/rank_clocks.hpp"

namespace ranksim::watch {

// Finds a file that one rank looks at and another changes, with nothing to order the two. Calls,
// locks and the end of a poll do order them.
class FileRaces {
 public:
  explicit FileRaces(RankClocks& clocks) : clocks_(clocks) {}

  void add(Rank rank, FileUse use);

  // Warnings, one for each pair of lines. The side that looks comes first.
  [[nodiscard]] std::vector<Finding> findings() const;

  // A file or folder that a rank has written or renamed, and that is still there. Empty if none is.
  [[nodiscard]] std::string file_left_behind() const;

 private:
  struct Deed {
    Rank rank = 0;
    std::uint64_t number = 0;
    FileUse use;
    Moment before{};                   // of a change
    std::set<std::string> suffixes{};  // of a listing: those of the files there that it then read
  };

  // Each rank's latest.
  struct File {
    std::map<Rank, Deed> looks;
    std::map<Rank, Deed> changes;
    std::set<Rank> lockers;
    std::set<Rank> pollers;  // that have seen its latest change, so that a test tells them no more
  };

  void look(File& file, const Deed& deed);
  void change(File& file, Deed deed);
  void list(const Deed& deed);
  void hear_of(const Deed& change, const Deed& poll);
  void note_race(const Deed& look, const Deed& change);

  RankClocks& clocks_;
  std::map<std::string, File> files_;
  std::map<std::pair<std::string, std::string>, std::pair<Deed, Deed>> races_;  // by their lines
};

}  // namespace ranksim::watch

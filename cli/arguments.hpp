#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "fuzz/campaign.hpp"
#include "ranksim/check.hpp"

namespace ranksim::cli {

enum class Command : std::uint8_t { list, run, fuzz, replay, validate, exec };

// A command line, read and checked.
struct Arguments {
  Command command = Command::list;
  std::string subject;  // a scenario's name, or a case file
  bool fixed = false;
  bool fork = true;

  // Unset unless given, since a case file has its own.
  std::optional<std::uint64_t> seed;
  std::optional<Rules> rules;

  std::optional<int> ranks;  // run
  std::optional<std::string> shards;
  CheckOptions options;  // fuzz, and the rest of what all commands share
  fuzz::Sharing sharing;

  std::optional<Rules> backend;  // unset for the simulator alone
  bool share_gpu = false;

  std::vector<std::string> paths;  // validate
  std::optional<RankRange> rank_range;
  std::uint64_t random_programs = 0;

  std::vector<std::string> program;  // exec
  bool process_per_rank = false;

  std::string json_file;
  std::string junit_file;
  std::string html_file;
};

// Returns nothing if it printed the help or the version. Throws InputError.
[[nodiscard]] std::optional<Arguments> parse_arguments(int argc, const char* const* argv);

}  // namespace ranksim::cli

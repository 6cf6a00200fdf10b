#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ranksim/run.hpp"

namespace ranksim::cli {

enum class Command : std::uint8_t { list, run };

// A command line, read and checked.
struct Arguments {
  Command command = Command::list;
  std::string program;
  std::string scenario;
  bool fixed = false;
  bool fork = true;
  RunOptions run;
  std::string json_file;
};

// Returns nothing if it printed the help or the version. Throws InputError.
[[nodiscard]] std::optional<Arguments> parse_arguments(int argc, const char* const* argv);

}  // namespace ranksim::cli

#pragma once

#include <sys/types.h>

#include <array>
#include <map>
#include <string>
#include <vector>

#include "sim/process/socket.hpp"

// The processes that descend from this one.
namespace ranksim::program {

// Starts a program that dies with this process. `streams` become its standard input, output and
// error. If it cannot be run, it says so there and exits with 127.
pid_t start_child(const std::vector<std::string>& words,
                  const std::map<std::string, std::string>& variables, std::array<int, 3> streams);

[[nodiscard]] process::Descriptor open_null();

// A process and all that descend from it.
[[nodiscard]] std::vector<pid_t> family_of(pid_t process);

// While it lives, orphans come to this process. When it goes, so does every descendant.
class Guardian {
 public:
  Guardian();
  Guardian(const Guardian&) = delete;
  Guardian& operator=(const Guardian&) = delete;
  ~Guardian();
};

}  // namespace ranksim::program

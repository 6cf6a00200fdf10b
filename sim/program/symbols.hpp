#pragma once

#include <sys/types.h>

#include <cstdio>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sim/process/protocol.hpp"

namespace ranksim::program {

// Turns return addresses into files and lines, through an addr2line for each module.
class Symbols {
 public:
  Symbols();
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;
  ~Symbols();

  [[nodiscard]] process::Stack stack_of(const std::vector<process::DeviceStep::Address>& addresses);

  // Why some call has no line, or nothing.
  [[nodiscard]] const std::string& shortfall() const { return shortfall_; }

 private:
  class Reader;

  std::map<std::string, std::unique_ptr<Reader>> readers_;
  std::map<std::pair<std::string, std::uintptr_t>, process::Stack> known_;
  std::string shortfall_;
};

}  // namespace ranksim::program

#pragma once

#include <stdexcept>
#include <string>

#include "ranksim/site.hpp"

namespace ranksim {

// ranksim was asked for something that it cannot do: a bad option, name or file, or a size past a
// limit. Unless a rank throws it, it is no finding: the runner prints it on one line and exits 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// An exception that knows its source line. Any exception that leaves a rank is a `rank_error`;
// this one also gets its line into the report.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, Site site = Site::here())
      : std::runtime_error(message), site_(site) {}

  [[nodiscard]] const Site& site() const { return site_; }

 private:
  Site site_;
};

}  // namespace ranksim

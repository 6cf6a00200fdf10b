#pragma once

#include <string>
#include <vector>

#include "sim/compare/transcript.hpp"

// Why a number differs between the many ranks and the one.
namespace ranksim::compare {

struct Runs {
  int ranks;
  const Transcript& many;
  const Transcript& one;
};

// The calls that came just before it, or those of them whose result it is.
[[nodiscard]] Exchanges calls_behind(const Line& line, const Number* number);

// Words that follow "because", if it may rightly differ. Either number may be null.
[[nodiscard]] std::string excuse_for(const Runs& runs, const Line& line, const Number* number,
                                     const Number* expected);

// What can be seen of the fault, as notes of its finding.
[[nodiscard]] std::vector<std::string> causes_of(const Runs& runs, const Line& line,
                                                 const Number* number, const Number* expected);

}  // namespace ranksim::compare

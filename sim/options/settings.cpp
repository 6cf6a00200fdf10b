#include "sim/options/settings.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ranksim/error.hpp"
#include "sim/options/values.hpp"

namespace ranksim::options {
std::vector<model::Allowance> parse_allowances(std::span<const std::string> texts) {
  std::vector<model::Allowance> allowances(texts.size());
  std::transform(texts.begin(), texts.end(), allowances.begin(), [](const std::string& text) {
    return Value{"--allow", text}.allowance();
  });
  return allowances;
}

Settings checked(const Settings& settings) {
  constexpr std::size_t kLeastStackKib = 64;
  constexpr std::size_t kMostStackKib = std::size_t{1} << 20;
  if (!(settings.timeout_s > 0)) {
    throw InputError(
        fmt::format("the timeout must be above 0 seconds, not {}", settings.timeout_s));
  }
  const std::size_t stack_kib = settings.stack_bytes.value_or(kLeastStackKib << 10) >> 10;
  if (stack_kib < kLeastStackKib || stack_kib > kMostStackKib) {
    throw InputError(fmt::format("a rank's stack takes {} to {} KiB, not {}", kLeastStackKib,
                                 kMostStackKib, stack_kib));
  }
  return settings;
}

}  // namespace ranksim::options

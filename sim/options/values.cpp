#include "sim/options/values.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "ranksim/error.hpp"
#include "ranksim/run.hpp"
#include "sim/api/spellings.hpp"
#include "sim/options/limits.hpp"

namespace ranksim::options {

using os::parse_number;  // not a parser library's, which may read 010 as eight and -1 as a huge
                         // count

void Value::refuse(std::string_view expected) const {
  throw InputError(fmt::format("{} takes {}, not '{}'", flag, expected, text));
}

std::uint64_t Value::count(std::uint64_t least, std::uint64_t most) const {
  const auto number = parse_number<std::uint64_t>(text);
  if (number && *number >= least && *number <= most) return *number;
  refuse(fmt::format("a whole number from {} to {}", least, most));
}

double Value::seconds() const {
  const auto number = parse_number<double>(text);
  if (number && *number > 0) return *number;
  refuse("a number of seconds above 0");
}

std::string Value::path() const {
  if (text.empty() || text.starts_with("--")) refuse("a path");
  return std::string(text);
}

int Value::ranks() const { return static_cast<int>(count(1, kMaxRanks)); }

RankRange Value::rank_range() const {
  const auto ranks_in = [&](std::string_view part) { return Value{flag, part}.ranks(); };
  if (text.find(',') != std::string_view::npos) {
    std::vector<int> counts;
    for (const std::string_view each : os::split(text, ',')) counts.push_back(ranks_in(each));
    return RankRange::only(std::move(counts));
  }
  const std::size_t dash = text.find('-', 1);
  if (dash == std::string_view::npos) return ranks();
  RankRange range(ranks_in(text.substr(0, dash)), ranks_in(text.substr(dash + 1)));
  check_rank_range(range);
  return range;
}

std::pair<std::uint64_t, std::uint64_t> Value::part() const {
  const std::vector<std::string_view> fields = os::split(text, '/');
  const auto index = parse_number<std::uint32_t>(fields.front());
  const auto parts = parse_number<std::uint32_t>(fields.back());
  if (fields.size() == 2 && index && parts && *parts != 0 && *index <= *parts)
    return {*index % *parts, *parts};
  refuse("I/N with I from 0 to N, such as 2/8");
}

std::pair<std::string, Scalar> Value::setting() const {
  const std::size_t equals = text.find('=');
  if (equals != 0 && equals != std::string_view::npos) {
    if (const auto value = api::parse_scalar(text.substr(equals + 1)))
      return {std::string(text.substr(0, equals)), *value};
  }
  refuse("KEY=VALUE with a number, true or false as the value");
}

model::Allowance Value::allowance() const {
  const auto refusal = [&](std::string_view problem) {
    return InputError(
        fmt::format("{} takes KIND[@FILE[:LINE]], not '{}': {}", flag, text, problem));
  };
  const std::size_t at = text.find('@');
  const std::optional<FindingKind> kind =
      os::parse_name(text.substr(0, at), FindingKind::nondeterminism);
  if (!kind)
    throw refusal("KIND is the word that a report gives in brackets, such as wrong_result");
  if (kind == FindingKind::nondeterminism) throw refusal("it leaves no verdict to trust");
  if (at == std::string_view::npos) return {*kind};

  std::string_view file = os::trimmed(text.substr(at + 1));
  std::optional<int> line = 0;
  if (const std::size_t colon = file.rfind(':'); colon != std::string_view::npos) {
    line = parse_number<int>(file.substr(colon + 1));
    if (line.value_or(0) < 1) throw refusal("LINE is a number from 1 up");
    file = os::trimmed(file.substr(0, colon));
  }
  if (file.empty()) throw refusal("FILE is missing");
  return {*kind, std::filesystem::path(file).lexically_normal(), line.value_or(0)};
}

}  // namespace ranksim::options

#include "fuzz/flag_values.hpp"

#include <fmt/format.h>

#include "ranksim/error.hpp"
#include "ranksim/run.hpp"
#include "sim/scenario/spelling.hpp"

namespace ranksim::fuzz {
namespace {

// Not CLI11's conversions, which read 010 as eight and -1 as a huge count.
using scenario::parse_number;

[[noreturn]] void refuse(std::string_view flag, std::string_view expected, std::string_view text) {
  throw InputError(fmt::format("{} takes {}, not '{}'", flag, expected, text));
}

}  // namespace

std::uint64_t parse_count(std::string_view flag, std::string_view text, std::uint64_t least,
                          std::uint64_t most) {
  const auto count = parse_number<std::uint64_t>(text);
  if (count && *count >= least && *count <= most) return *count;
  refuse(flag, fmt::format("a whole number from {} to {}", least, most), text);
}

double parse_seconds(std::string_view flag, std::string_view text) {
  const auto seconds = parse_number<double>(text);
  if (seconds && *seconds > 0) return *seconds;
  refuse(flag, "a number of seconds above 0", text);
}

std::string parse_path(std::string_view flag, std::string_view text) {
  if (text.empty() || text.starts_with("--")) refuse(flag, "a path", text);
  return std::string(text);
}

int parse_ranks(std::string_view text) {
  return static_cast<int>(parse_count("--ranks", text, 1, kMaxRanks));
}

RankRange parse_rank_range(std::string_view text) {
  if (text.find(',') != std::string_view::npos) {
    std::vector<int> counts;
    for (const std::string_view count : scenario::split(text, ','))
      counts.push_back(parse_ranks(count));
    return RankRange::only(std::move(counts));
  }
  const std::size_t dash = text.find('-', 1);
  if (dash == std::string_view::npos) return parse_ranks(text);
  return {parse_ranks(text.substr(0, dash)), parse_ranks(text.substr(dash + 1))};
}

Layouts parse_layouts(std::string_view text) {
  if (const auto layouts = scenario::parse_name(text, Layouts::equal_batches)) return *layouts;
  refuse("--layouts", "any, equal_steps or equal_batches", text);
}

std::pair<std::uint64_t, std::uint64_t> parse_part(std::string_view text) {
  const std::size_t slash = text.find('/');
  if (slash != std::string_view::npos) {
    const auto part = parse_number<std::uint32_t>(text.substr(0, slash));
    const auto parts = parse_number<std::uint32_t>(text.substr(slash + 1));
    if (part && parts && *parts != 0 && *part <= *parts) return {*part % *parts, *parts};
  }
  refuse("--part", "I/N with I from 0 to N, such as 2/8", text);
}

std::optional<Rules> parse_backend(std::string_view text) {
  const std::optional<Rules> backend = scenario::parse_name(text, Rules::gloo);
  if (!backend && scenario::folded(text) != "sim") refuse("--backend", "sim, gloo or nccl", text);
  return backend;
}

Rules parse_rules(std::string_view text) {
  if (const auto rules = scenario::parse_name(text, Rules::gloo)) return *rules;
  refuse("--rules", "nccl or gloo", text);
}

std::pair<std::string, Scalar> parse_setting(std::string_view text) {
  const std::size_t equals = text.find('=');
  if (equals != 0 && equals != std::string_view::npos) {
    const std::string key(text.substr(0, equals));
    const std::string_view value = text.substr(equals + 1);
    if (value == "true" || value == "True") return {key, true};
    if (value == "false" || value == "False") return {key, false};
    if (const auto integer = parse_number<std::int64_t>(value)) return {key, *integer};
    if (const auto number = parse_number<double>(value)) return {key, *number};
  }
  refuse("--set", "KEY=VALUE with a number, true or false as the value", text);
}

}  // namespace ranksim::fuzz

#include "sim/scenario/spelling.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

namespace ranksim::scenario {

std::string_view trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> fields;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    fields.push_back(trimmed(text.substr(start, end - start)));
    start = end + 1;
  }
  return fields;
}

std::string folded(std::string_view text) {
  std::string word(trimmed(text));
  std::transform(word.begin(), word.end(), word.begin(),
                 [](unsigned char letter) { return static_cast<char>(std::tolower(letter)); });
  return word;
}

std::optional<DType> parse_dtype(std::string_view text) {
  std::string word = folded(text);
  for (const std::string_view prefix : {"torch.", "np.", "numpy.", "nccl"}) {
    if (word.starts_with(prefix)) word.erase(0, prefix.size());
  }
  if (word.ends_with("_t")) word.resize(word.size() - 2);
  if (const auto dtype = parse_name(word, DType::boolean)) return dtype;

  // Not "float" or "int", which are 64 bits in NumPy and 32 in PyTorch.
  constexpr std::array<std::pair<std::string_view, DType>, 24> kAliases{{
      {"fp16", DType::float16},
      {"f16", DType::float16},
      {"half", DType::float16},
      {"fp32", DType::float32},
      {"f32", DType::float32},
      {"single", DType::float32},
      {"fp64", DType::float64},
      {"f64", DType::float64},
      {"double", DType::float64},
      {"bf16", DType::bfloat16},
      {"e4m3", DType::float8_e4m3},
      {"float8_e4m3fn", DType::float8_e4m3},
      {"fp8_e4m3", DType::float8_e4m3},
      {"e5m2", DType::float8_e5m2},
      {"fp8_e5m2", DType::float8_e5m2},
      {"i8", DType::int8},
      {"u8", DType::uint8},
      {"i32", DType::int32},
      {"u32", DType::uint32},
      {"i64", DType::int64},
      {"long", DType::int64},
      {"u64", DType::uint64},
      {"bool_", DType::boolean},
      {"boolean", DType::boolean},
  }};
  for (const auto& [alias, dtype] : kAliases) {
    if (alias == word) return dtype;
  }
  return {};
}

}  // namespace ranksim::scenario

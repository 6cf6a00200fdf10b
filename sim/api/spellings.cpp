#include "sim/api/spellings.hpp"

#include <array>

#include "sim/os/spelling.hpp"

namespace ranksim::api {

std::optional<DType> parse_dtype(std::string_view text) {
  std::string word = os::folded(text);
  for (const std::string_view prefix : {"torch.", "np.", "numpy.", "nccl"}) {
    if (word.starts_with(prefix)) word.erase(0, prefix.size());
  }
  if (word.ends_with("_t")) word.resize(word.size() - 2);
  if (const auto dtype = os::parse_name(word, DType::boolean)) return dtype;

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

std::optional<Scalar> parse_scalar(std::string_view text) {
  const std::string word = os::folded(text);
  if (word == "true" || word == "false") return word == "true";
  if (const auto integer = os::parse_number<std::int64_t>(word)) return *integer;
  if (const auto large = os::parse_number<std::uint64_t>(word)) return *large;
  if (const auto real = os::parse_number<double>(word)) return *real;
  return {};
}

}  // namespace ranksim::api

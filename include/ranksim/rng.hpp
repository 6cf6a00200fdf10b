#pragma once

#include <cstdint>

namespace ranksim {
namespace detail {

// The SplitMix64 output function: every input bit reaches every output bit.
[[nodiscard]] constexpr std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

inline constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

// A seed for one purpose or one rank, unrelated to the seed that it comes from.
[[nodiscard]] constexpr std::uint64_t derive_seed(std::uint64_t seed, std::uint64_t stream) {
  return scramble(scramble(seed + kGoldenRatio) + (stream + 1) * kGoldenRatio);
}

}  // namespace detail

// A counter-based generator. Like CUDA's, its whole state is a seed and an offset. It gives the
// same numbers on every platform, which the distributions of <random> do not.
class Rng {
 public:
  constexpr explicit Rng(std::uint64_t seed = 0, std::uint64_t offset = 0)
      : seed_(seed), key_(detail::scramble(seed)), offset_(offset) {}

  [[nodiscard]] constexpr std::uint64_t seed() const { return seed_; }

  // How many numbers have been drawn. Each method below draws exactly one.
  [[nodiscard]] constexpr std::uint64_t offset() const { return offset_; }

  constexpr std::uint64_t next() {
    return detail::scramble(key_ + ++offset_ * detail::kGoldenRatio);
  }

  // In [0, bound), or 0 if the bound is 0.
  constexpr std::uint64_t below(std::uint64_t bound) {
    __extension__ using Wide = unsigned __int128;
    return static_cast<std::uint64_t>((Wide{next()} * bound) >> 64);
  }

  // In [0, 1).
  constexpr double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }

  // For std::shuffle and the like, whose results differ between standard libraries.
  using result_type = std::uint64_t;
  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return UINT64_MAX; }
  constexpr result_type operator()() { return next(); }

 private:
  std::uint64_t seed_;
  std::uint64_t key_;
  std::uint64_t offset_;
};

}  // namespace ranksim

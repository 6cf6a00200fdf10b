#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ranksim/rng.hpp"
#include "sim/model/numeric/elements.hpp"

namespace ranksim::model {

// A running hash that is the same under every compiler. Each step is one to one, so a change to
// any single word always shows. It is no defence against a chosen collision.
class Hash {
 public:
  void add(std::uint64_t word) { state_ = std::rotl((state_ ^ word) * detail::kGoldenRatio, 29); }

  void add(const std::byte* data, std::size_t size) {
    std::size_t done = 0;
    for (; done + 8 <= size; done += 8) add(load<std::uint64_t>(data + done));
    for (; done < size; ++done) add(std::to_integer<std::uint64_t>(data[done]));
  }

  void add(std::string_view text) {
    add(text.size());
    add(reinterpret_cast<const std::byte*>(text.data()), text.size());
  }

  [[nodiscard]] std::uint64_t value() const { return detail::scramble(state_); }

 private:
  std::uint64_t state_ = detail::kGoldenRatio;
};

}  // namespace ranksim::model

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/model/call.hpp"

// What PyTorch refuses before a call reaches the library, in words that follow the call's name.
namespace ranksim::model::torch {

using Problem = std::optional<std::string>;

// `foreign_dtype` is torch's name for one that has no DType, or else empty.
[[nodiscard]] Problem problem_with_dtype(Rules rules, const Signature& call,
                                         std::string_view foreign_dtype);

// For a tensor that is not contiguous, and whose own memory the call would use.
[[nodiscard]] Problem problem_with_strides(const RuleSet& set, bool is_message, bool is_dense,
                                           bool is_channels_last);

// Where a call's tensor is. Devices are given as "cpu" or "cuda:1".
struct Placement {
  std::string_view tensor;
  std::string_view expected;  // the group's own device or another tensor's; empty for any
  bool is_carried;            // the group has a back end for that type of device
  bool is_message;
  bool is_pickled;
  bool is_bound;  // `expected` is the group's
};

[[nodiscard]] Problem problem_with_device(const RuleSet& set, const Placement& given);

// A list with a tensor for each member. Tensors are given as "float32[2, 3]", and an empty `needed`
// takes any.
[[nodiscard]] Problem problem_with_list(std::size_t members, const std::vector<std::string>& parts,
                                        std::string_view needed);

// The rows of an all_to_all that go to or come from each member. No splits are equal ones.
[[nodiscard]] Problem problem_with_splits(std::int64_t members, std::int64_t rows,
                                          const std::vector<std::int64_t>& splits);

}  // namespace ranksim::model::torch

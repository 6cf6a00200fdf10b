#include "sim/model/torch_checks.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

namespace ranksim::model::torch {

Problem problem_with_dtype(Rules rules, const Signature& call, std::string_view foreign_dtype) {
  const RuleSet& set = rule_set(rules);
  if (!foreign_dtype.empty()) {
    const bool moves = (set.torch.moves_any_float8 && foreign_dtype.starts_with("torch.float8")) ||
                       (set.torch.sends_any_dtype && is_p2p(call.kind));
    if (moves && !reduces(call.kind)) return {};
    return fmt::format("of {}, which the {} rules do not carry", foreign_dtype, name_of(rules));
  }
  if (moves_data(call.kind) && set.torch.not_passed_on.has(call.dtype))
    return fmt::format("of torch.{}, which PyTorch does not pass to {}", name_of(call.dtype),
                       set.library);
  if (call.op == Op::premul_sum && set.float_ops.has(call.op) && !is_floating(call.dtype))
    return fmt::format("with premul_sum on torch.{}, which PyTorch has only for floats",
                       name_of(call.dtype));
  return {};
}

Problem problem_with_strides(const RuleSet& set, bool is_message, bool is_dense,
                             bool is_channels_last) {
  const bool takes_any_order =
      is_message ? set.torch.messages_take_any_order : set.torch.collectives_take_any_order;
  if (is_dense && (takes_any_order || (is_channels_last && set.torch.takes_channels_last)))
    return {};
  if (takes_any_order && !is_message)
    return fmt::format("with a tensor that has gaps, where {} would use the wrong elements",
                       set.library);
  return "with a tensor that is not contiguous";
}

Problem problem_with_device(const RuleSet& set, const Placement& given) {
  const bool on_host = given.tensor == "cpu";
  if (!given.is_carried) {
    return fmt::format("with a tensor on {}, in a group that has only {} for {}\n{}", given.tensor,
                       set.library, on_host ? "GPUs" : "the host",
                       on_host ? "Move it to the rank's GPU, or give the group both back ends: "
                                 "\"cpu:gloo,cuda:nccl\"."
                               : "Move it to the host, or give the group a back end for GPUs.");
  }
  if (!on_host && given.is_message && !set.torch.sends_from_gpus)
    return fmt::format("with a tensor on {}, where {} takes only the host's memory", given.tensor,
                       set.library);
  if (given.expected.empty() || given.expected == given.tensor) return {};
  if (given.is_pickled) {
    return fmt::format(
        "while its current device is {}, and its group is on {}\nObjects travel through the "
        "current device. Call torch.cuda.set_device first.",
        given.tensor, given.expected);
  }
  if (!given.is_bound)
    return fmt::format("with tensors on both {} and {}", given.expected, given.tensor);
  return fmt::format(
      "with a tensor on {}, in a group that is bound to {}\nEach rank needs a GPU of its own. Call "
      "torch.cuda.set_device first, and make its tensors there.\nA group takes the local rank's "
      "GPU, "
      "unless init_process_group is given a device_id.",
      given.tensor, given.expected);
}

Problem problem_with_list(std::size_t members, const std::vector<std::string>& parts,
                          std::string_view needed) {
  if (parts.size() != members)
    return fmt::format("with a list of {} in a group of {}", parts.size(), members);
  for (const std::string& part : parts) {
    if (!needed.empty() && part != needed)
      return fmt::format("with {} in its list, where it needs {}", part, needed);
  }
  return {};
}

Problem problem_with_splits(std::int64_t members, std::int64_t rows,
                            const std::vector<std::int64_t>& splits) {
  if (splits.empty()) {
    if (rows % members == 0) return {};
    return fmt::format("with {} rows, which do not divide among {} ranks", rows, members);
  }
  if (std::reduce(splits.begin(), splits.end()) == rows && std::ranges::min(splits) >= 0) return {};
  return fmt::format("with the splits [{}] for {} rows", fmt::join(splits, ", "), rows);
}

}  // namespace ranksim::model::torch

// How every enum is spelled in reports, flags and files.

#include <array>
#include <string_view>

#include "ranksim/check.hpp"
#include "ranksim/finding.hpp"
#include "ranksim/op.hpp"
#include "ranksim/outcome.hpp"
#include "sim/model/call.hpp"

namespace ranksim {
namespace {

template <auto kLast, std::size_t kCount>
std::string_view spelling(decltype(kLast) value, const std::array<const char*, kCount>& names) {
  static_assert(kCount == static_cast<std::size_t>(kLast) + 1);
  return names.at(static_cast<std::size_t>(value));
}

}  // namespace

std::string_view name_of(DType dtype) {
  return spelling<DType::boolean>(
      dtype, std::array{"int8", "uint8", "int32", "uint32", "int64", "uint64", "float16", "float32",
                        "float64", "bfloat16", "float8_e4m3", "float8_e5m2", "bool"});
}

std::string_view name_of(Rules rules) {
  return spelling<Rules::gloo>(rules, std::array{"nccl", "gloo"});
}

std::string_view name_of(Op op) {
  return spelling<Op::bit_xor>(op, std::array{"sum", "prod", "max", "min", "avg", "premul_sum",
                                              "bit_and", "bit_or", "bit_xor"});
}

std::string_view name_of(FindingKind kind) {
  return spelling<FindingKind::nondeterminism>(
      kind, std::array{"rank_error",     "invalid_call",   "buffer_race",    "stalled",
                       "order_mismatch", "group_mismatch", "dtype_mismatch", "count_mismatch",
                       "op_mismatch",    "root_mismatch",  "shape_mismatch", "rng_desync",
                       "missing_rank",   "deadlock",       "wrong_result",   "numeric_loss",
                       "replica_drift",  "bad_sampling",   "file_race",      "timed_out",
                       "nondeterminism"});
}

std::string_view name_of(Layouts layouts) {
  return spelling<Layouts::equal_batches>(layouts,
                                          std::array{"any", "equal_steps", "equal_batches"});
}

std::string_view name_of(Severity severity) {
  return spelling<Severity::warning>(severity, std::array{"error", "warning"});
}

std::string_view name_of(Verdict verdict) {
  return spelling<Verdict::undecided>(verdict, std::array{"clean", "finding", "undecided"});
}

std::string_view detail::name_of(RealRun::Ending ending) {
  return spelling<RealRun::Ending::skipped>(
      ending, std::array{"agrees", "hang", "crash", "wrong_result", "tolerated", "skipped"});
}

std::string_view model::name_of(CallKind kind) {
  return spelling<CallKind::check_rng_sync>(
      kind, std::array{"all_reduce", "reduce", "reduce_scatter", "broadcast", "all_gather",
                       "gather", "scatter", "all_to_all", "send", "recv", "barrier", "split",
                       "new_group", "check_rng_sync"});
}

}  // namespace ranksim

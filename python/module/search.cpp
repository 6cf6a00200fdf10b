// The search over a dataset's rows, whose cases Python judges.

#include "fuzz/flag_values.hpp"
#include "fuzz/progress.hpp"
#include "fuzz/row_search.hpp"
#include "fuzz/tally.hpp"
#include "python/module/module.hpp"

namespace ranksim::python {
namespace {

using PyBatch = std::tuple<std::vector<std::pair<std::size_t, std::size_t>>, std::uint64_t, bool>;
using PyCase =
    std::tuple<std::vector<std::vector<PyBatch>>, std::uint64_t, std::uint64_t, std::uint64_t>;

std::vector<PyCase> to_python(const std::vector<fuzz::RowCase>& inputs) {
  std::vector<PyCase> cases;
  for (const fuzz::RowCase& input : inputs) {
    std::vector<std::vector<PyBatch>> shards;
    for (const auto& batches : input.shards) {
      auto& shard = shards.emplace_back();
      for (const fuzz::RowBatch& batch : batches) {
        shard.push_back({{}, batch.presentation, batch.second_round});
        for (const auto [begin, end] : batch.rows)
          std::get<0>(shard.back()).emplace_back(begin, end);
      }
    }
    cases.emplace_back(std::move(shards), input.life_cycle, input.seed, input.sum_order);
  }
  return cases;
}

fuzz::RowJudge judge_from(const nb::callable& judge) {
  return [&judge](const std::vector<fuzz::RowCase>& inputs, fuzz::Purpose purpose) {
    return nb::cast<std::vector<Outcome>>(judge(to_python(inputs), purpose));
  };
}

void make_space(fuzz::RowSpace* self, std::vector<int> ranks, std::size_t rows,
                std::string_view layouts, bool empty_batches, std::uint64_t presentations,
                bool presents_by_rank, std::uint64_t life_cycles, std::uint64_t seed) {
  new (self) fuzz::RowSpace{
      {RankRange::only(std::move(ranks)), rows, fuzz::parse_layouts(layouts), empty_batches},
      presentations,
      presents_by_rank,
      life_cycles,
      seed};
}

}  // namespace

void bind_search(nb::module_& module) {
  nb::enum_<fuzz::Purpose>(module, "Purpose")
      .value("SEARCH", fuzz::Purpose::search)
      .value("SHRINK", fuzz::Purpose::shrink)
      .value("RECALL", fuzz::Purpose::recall);
  nb::class_<fuzz::RowSpace>(module, "RowSpace")
      .def("__init__", &make_space, "ranks"_a, "rows"_a, "layouts"_a, "empty_batches"_a,
           "presentations"_a, "presents_by_rank"_a, "life_cycles"_a, "seed"_a);
  module.def("search_rows",
             [](const fuzz::RowSpace& space, std::uint64_t cases, const nb::callable& judge) {
               fuzz::RowSearch found = fuzz::search_rows(space, cases, judge_from(judge));
               return std::pair(std::move(found.outcome), to_python(found.failures));
             });
  module.def("try_narrower_layouts", [](const fuzz::RowSpace& space, const Outcome& failing,
                                        bool is_in_step, const nb::callable& judge) {
    return pair_from(fuzz::try_narrower_layouts(space, failing, is_in_step, judge_from(judge)));
  });
  module.def("fits", [](const fuzz::Layout& layout, std::string_view layouts) {
    return fuzz::fits(layout, fuzz::parse_layouts(layouts));
  });
  module.attr("NO_EMPTY_BATCHES_NOTICE") = fuzz::kNoEmptyBatchesNotice;

  nb::class_<fuzz::Progress>(module, "Progress")
      .def(nb::init<int>())
      .def("show_cases", &fuzz::Progress::show_cases)
      .def("show", &fuzz::Progress::show)
      .def("clear", &fuzz::Progress::clear);
}

}  // namespace ranksim::python

#include "python/module/module.hpp"

#include <nanobind/stl/map.h>

#include "fuzz/flag_values.hpp"
#include "ranksim/rng.hpp"
#include "sim/process/torchrun.hpp"
#include "sim/report/printable.hpp"
#include "sim/scenario/case_file.hpp"
#include "sim/scenario/endings.hpp"
#include "sim/scenario/files.hpp"
#include "sim/scenario/host.hpp"
#include "sim/scenario/limits.hpp"
#include "sim/scenario/report_files.hpp"

namespace ranksim::python {
namespace {

void bind_inputs(nb::module_& module) {
  const nb::exception<InputError> input_error(module, "InputError", PyExc_ValueError);
  const nb::exception<scenario::OtherKindOfFile> other_kind(module, "OtherKindOfFile", input_error);
  module.def("parse_count", &fuzz::parse_count);
  module.def("parse_seconds", &fuzz::parse_seconds);
  module.def("parse_part", &fuzz::parse_part);
  module.def("parse_rules", [](std::string_view text) { return name_of(fuzz::parse_rules(text)); });
  module.def("parse_backend", [](std::string_view text) {
    const std::optional<Rules> backend = fuzz::parse_backend(text);
    return backend ? name_of(*backend) : "sim";
  });
  module.def("parse_layouts",
             [](std::string_view text) { return name_of(fuzz::parse_layouts(text)); });
  module.def("parse_rank_counts", [](std::string_view text) {
    const RankRange range = fuzz::parse_rank_range(text);
    scenario::check_process_ranks(range.most);
    std::vector<int> counts(range.size());
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] = range.at(i);
    return counts;
  });
  module.def("check_allowances", [](const std::vector<std::string>& texts) {
    static_cast<void>(scenario::parse_allowances(texts));
  });
  module.def("check_process_ranks", &scenario::check_process_ranks);
  module.attr("MOST_RANKS") = scenario::kMostProcessRanks;
}

void bind_files(nb::module_& module) {
  module.def("read_case_json", [](const std::string& path, std::string_view kind) {
    return scenario::read_case_json(path, kind);
  });
  module.def("write_case_file", &scenario::write_case_file);
  module.def("case_file_prefix", &scenario::case_file_prefix);
  module.def("write_file", [](const std::string& path, std::string_view text) {
    scenario::write_file(path, text);
  });
  module.def("check_report_files",
             [](const std::vector<std::string>& reports, const std::vector<nb::bytes>& inputs) {
               std::vector<std::string> names;
               names.reserve(inputs.size());
               for (const nb::bytes& input : inputs) names.push_back(from_bytes(input));
               scenario::check_report_files(reports, names);
             });
  module.def("shell_word", &scenario::shell_word);
  module.attr("CASE_FILE_VERSION") = scenario::kCaseFileVersion;
}

}  // namespace
}  // namespace ranksim::python

NB_MODULE(_core, module) {  // NOLINT
  using namespace ranksim;
  nanobind::set_leak_warnings(false);  // a rank's objects last as long as its process
  module.attr("__version__") = RANKSIM_VERSION;
  module.def("derive_seed", &detail::derive_seed);
  module.def("describe_exit", &scenario::describe_exit);
  module.def("torchrun_variables", &process::torchrun_variables);
  module.def("outer_launcher_variables", &process::outer_launcher_variables);
  module.def("free_port", &process::free_port);
  module.def("printable", [](std::string_view text) { return report::printable(text); });
  python::bind_inputs(module);
  python::bind_files(module);
  python::bind_outcome(module);
  python::bind_server(module);
  python::bind_judge(module);
  python::bind_search(module);
  python::bind_set_order(module);
  python::bind_client(module);
  python::bind_heap(module);
}

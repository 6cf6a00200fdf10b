#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <variant>

#include "python/module/module.hpp"
#include "sim/hosts/torch/host.hpp"
#include "sim/judge/verdict.hpp"
#include "sim/options/settings.hpp"

namespace ranksim::python {
namespace {

using server::Server;
using torch::Trial;
using PyScript = std::pair<std::vector<std::uint32_t>, bool>;

// Signals reach only the main thread, so an event ends the runs of the others.
void make_server(Server* self, const nb::object& cancelled) {
  new (self) Server([cancelled] {
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!cancelled.is_none() && nb::cast<bool>(cancelled.attr("is_set")()))
      throw std::runtime_error("the run was cancelled");
  });
}

Trial run_ranks(Server& server, const Options& options, int ranks, std::uint64_t seed, bool strict,
                const std::vector<nb::bytes>& jobs, std::uint64_t sum_order,
                std::pair<int, std::uint64_t> rounding, bool keeps_contributions,
                bool keeps_transcript, const std::optional<PyScript>& script) {
  const torch::Plan plan{
      .ranks = ranks,
      .seed = seed,
      .sum_order = sum_order,
      .rounding = {static_cast<model::Rounding::Direction>(rounding.first), rounding.second},
      .strict = strict,
      .timeout_s = options.timeout_s,
      .allowances = options::parse_allowances(options.allow),
      .jobs = from_bytes(jobs),
      .keeps_contributions = keeps_contributions,
      .keeps_transcript = keeps_transcript,
      .script =
          script ? std::optional(model::Script{script->first, script->second}) : std::nullopt};
  const nb::gil_scoped_release released;
  return torch::run_processes(server, plan);
}

// For two runs of a script: one whose ranks had hash seeds of their own, and one where all had one.
void compare_hash_seeds(Outcome& outcome, const Trial& mixed, const Trial& uniform,
                        const Options& options) {
  for (std::size_t rank = 0;
       rank < std::min(mixed.contributions.size(), uniform.contributions.size()); ++rank) {
    if (auto finding = find_crossing(static_cast<int>(rank), mixed.contributions[rank],
                                     uniform.contributions[rank]))
      return judge::lead_with(outcome, std::move(*finding),
                              options::parse_allowances(options.allow));
  }
}

// For ranks on a real library, which bring the server only their output and their endings.
std::optional<std::pair<int, int>> next_exit(Server& server, int most_ms) {
  const nb::gil_scoped_release released;
  const std::optional<Server::Event> event = server.next_event(std::chrono::milliseconds(most_ms));
  const auto* const exited =
      event && event->request ? std::get_if<server::Exited>(&*event->request) : nullptr;
  if (exited == nullptr) return {};
  return std::pair(exited->rank, exited->status);
}

}  // namespace

void bind_server(nb::module_& module) {
  nb::class_<Trial>(module, "Trial")
      .def_prop_ro("outcome", [](const Trial& trial) { return trial.outcome; })
      .def_ro("file_left_behind", &Trial::file_left_behind)
      .def_prop_ro("is_undecided",
                   [](const Trial& trial) { return trial.outcome.verdict == Verdict::undecided; })
      .def_prop_ro("results", [](const Trial& trial) {
        std::vector<nb::bytes> results;
        results.reserve(trial.results.size());
        for (const std::string& result : trial.results) results.push_back(to_bytes(result));
        return results;
      });
  module.def("compare_hash_seeds", &compare_hash_seeds);

  nb::class_<Server>(module, "Server")
      .def("__init__", &make_server, "cancelled"_a = nb::none())
      .def_prop_ro("address", &Server::address)
      .def("run", &run_ranks, "options"_a, "ranks"_a, "seed"_a, "strict"_a, "jobs"_a = nb::list(),
           "sum_order"_a = 0, "rounding"_a = std::pair(0, 0), "keeps_contributions"_a = false,
           "keeps_transcript"_a = false, "script"_a = nb::none())
      .def_prop_ro("late_imports",
                   [](const Server& server) {
                     return std::pair(server.late_imports.libraries, server.late_imports.variables);
                   })
      .def("next_exit", &next_exit)
      .def("limit_time", &Server::limit_time)
      .def("reason_to_stop", &Server::reason_to_stop)
      .def("is_overdue", &Server::is_overdue)
      .def("flush_output", &Server::flush_output)
      .def("last_error_line",
           [](Server& server, int rank) { return to_bytes(server.last_error_line(rank)); })
      .def("abort_paused", &Server::abort_paused)
      .def("debug", &Server::debug, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace ranksim::python

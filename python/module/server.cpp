#include "python/module/module.hpp"
#include "sim/process/host.hpp"

namespace ranksim::python {
namespace {

using process::Server;
using process::Trial;

void raise_pending_signal() {
  const nb::gil_scoped_acquire held;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

Trial run_ranks(Server& server, int ranks, std::uint64_t seed, bool strict, double timeout_s,
                const std::vector<nb::bytes>& jobs, std::uint64_t sum_order,
                const std::optional<std::tuple<std::uint64_t, double, double>>& jitter) {
  process::Plan plan{.ranks = ranks,
                     .seed = seed,
                     .sum_order = sum_order,
                     .strict = strict,
                     .timeout_s = timeout_s};
  if (jitter) plan.jitter = {std::get<0>(*jitter), std::get<1>(*jitter), std::get<2>(*jitter)};
  for (const nb::bytes& job : jobs) plan.jobs.push_back(from_bytes(job));
  const nb::gil_scoped_release released;
  return process::run_processes(server, plan);
}

// For ranks on a real library, which bring the server only their output and their endings.
std::optional<std::pair<int, int>> next_exit(Server& server, int most_ms) {
  const nb::gil_scoped_release released;
  const std::optional<Server::Event> event = server.next_event(std::chrono::milliseconds(most_ms));
  const auto* const exited =
      event && event->request ? std::get_if<process::Exited>(&*event->request) : nullptr;
  if (exited == nullptr) return {};
  return std::pair(exited->rank, exited->status);
}

}  // namespace

void bind_server(nb::module_& module) {
  nb::class_<Trial>(module, "Trial")
      .def_prop_ro("outcome", [](const Trial& trial) { return trial.outcome; })
      .def_prop_ro("is_undecided",
                   [](const Trial& trial) { return trial.outcome.verdict == Verdict::undecided; })
      .def_prop_ro("results", [](const Trial& trial) {
        std::vector<nb::bytes> results;
        results.reserve(trial.results.size());
        for (const std::string& result : trial.results) results.push_back(to_bytes(result));
        return results;
      });

  nb::class_<Server>(module, "Server")
      .def("__init__", [](Server* self) { new (self) Server(raise_pending_signal); })
      .def_prop_ro("address", &Server::address)
      .def("run", &run_ranks, "ranks"_a, "seed"_a, "strict"_a, "timeout_s"_a, "jobs"_a = nb::list(),
           "sum_order"_a = 0, "jitter"_a = nb::none())
      .def("next_exit", &next_exit)
      .def("flush_output", &Server::flush_output)
      .def("last_error_line",
           [](Server& server, int rank) { return to_bytes(server.last_error_line(rank)); })
      .def("abort_paused", &Server::abort_paused)
      .def("debug", &Server::debug, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace ranksim::python

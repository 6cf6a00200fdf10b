// The runs of a script that are compared, and the scratch layers that they start from.

#include "python/module/module.hpp"
#include "sim/compare/conclusion.hpp"
#include "sim/hosts/torch/host.hpp"
#include "sim/options/settings.hpp"
#include "sim/os/scratch_layer.hpp"

namespace ranksim::python {
namespace {

using torch::Trial;

void compare_with_one_rank(Outcome& outcome, const Trial& many, const Trial& one,
                           const Trial& reclocked, const std::vector<const Trial*>& perturbed,
                           const Options& options) {
  std::vector<const compare::Transcript*> probes(perturbed.size());
  std::ranges::transform(perturbed, probes.begin(),
                         [](const Trial* trial) { return &trial->transcript; });
  const std::vector<model::Allowance> allowances = options::parse_allowances(options.allow);
  const bool has_broken_probe =
      !perturbed.empty() && (perturbed.back()->outcome.verdict != Verdict::clean ||
                             reclocked.outcome.verdict != Verdict::clean);
  compare::conclude(outcome, {outcome.ranks, many.transcript, one.transcript},
                    {many.transcript, reclocked.transcript, probes},
                    {options.strict, allowances, !options.expected.empty(), many.coarsest_epsilon,
                     has_broken_probe});
}

}  // namespace

void bind_compare(nb::module_& module) {
  module.def("compare_with_one_rank", &compare_with_one_rank);
  module.def("may_report_on_peers", [](const Trial& trial) {
    return !trial.transcript.printers.empty() && !trial.transcript.exchanges.empty();
  });
  module.def("steps_of", [](const Trial& trial) { return trial.transcript.steps; });
  module.def("compared_steps_of",
             [](const Trial& trial) { return trial.transcript.gradients.compared(); });
  module.def("trains_alike", [](const Trial& trial, const Trial& perturbed) {
    return compare::trains_alike(trial.transcript, perturbed.transcript);
  });
  nb::class_<os::ScratchLayer>(module, "ScratchLayer")
      .def("__init__",
           [](os::ScratchLayer* self, const std::vector<nb::bytes>& shared,
              const std::vector<nb::bytes>& busy) {
             new (self) os::ScratchLayer(from_bytes(shared), from_bytes(busy));
           })
      .def("close", &os::ScratchLayer::close)
      .def_prop_ro("holder", &os::ScratchLayer::holder)
      .def_static("enter", &os::ScratchLayer::enter);
}

}  // namespace ranksim::python

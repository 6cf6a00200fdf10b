#include "python/module/module.hpp"
#include "sim/model/diagnosis/sides.hpp"
#include "sim/model/torch_checks.hpp"

namespace ranksim::python {

void bind_rules(nb::module_& module) {
  using model::RuleSet;
  using Torch = RuleSet::Torch;
  nb::class_<Torch>(module, "TorchRules")
      .def_ro("copies_strided_sides", &Torch::copies_strided_sides)
      .def_ro("takes_uneven_lists", &Torch::takes_uneven_lists)
      .def_ro("batches_calls", &Torch::batches_calls)
      .def_ro("has_communicators", &Torch::has_communicators)
      .def_ro("has_host_calls", &Torch::has_host_calls)
      .def_ro("varies_by_release", &Torch::varies_by_release)
      .def_ro("default_timeout_s", &Torch::default_timeout_s);
  nb::class_<RuleSet>(module, "RuleSet")
      .def_ro("has_device_queue", &RuleSet::has_device_queue)
      .def_ro("torch", &RuleSet::torch)
      .def_prop_ro("name", [](const RuleSet& self) { return name_of(self.rules); })
      .def("problem_with_strides", &model::torch::problem_with_strides)
      .def(
          "problem_with_device",
          [](const RuleSet& self, std::string_view tensor, std::string_view expected,
             bool is_carried, bool is_message, bool is_pickled, bool is_bound) {
            return model::torch::problem_with_device(
                self, {tensor, expected, is_carried, is_message, is_pickled, is_bound});
          },
          "tensor"_a, "expected"_a = "", "is_carried"_a = true, "is_message"_a = false,
          "is_pickled"_a = false, "is_bound"_a = false);
  module.def("rule_set",
             [](std::string_view name) { return model::rule_set(named(name, Rules::gloo)); });
  module.def("name_group",
             [](const std::vector<int>& ranks) { return model::name_group({}, ranks); });
  module.def("problem_with_list", &model::torch::problem_with_list);
  module.def("problem_with_splits", &model::torch::problem_with_splits);
}

}  // namespace ranksim::python

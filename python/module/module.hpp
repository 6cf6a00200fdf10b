#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "ranksim/error.hpp"
#include "ranksim/outcome.hpp"
#include "sim/process/protocol.hpp"
#include "sim/scenario/spelling.hpp"

// ranksim._core. Its Python face is described in ranksim/_core.pyi.
namespace ranksim::python {

namespace nb = nanobind;
using namespace nb::literals;

void bind_client(nb::module_& module);
void bind_heap(nb::module_& module);
void bind_judge(nb::module_& module);
void bind_outcome(nb::module_& module);
void bind_search(nb::module_& module);
void bind_server(nb::module_& module);
void bind_set_order(nb::module_& module);

// File, line, function, and whether it is a library's.
using PyStack = std::vector<std::tuple<std::string, int, std::string, bool>>;

inline process::Stack stack_from(const PyStack& frames) {
  process::Stack stack;
  stack.reserve(frames.size());
  for (const auto& [file, line, function, library] : frames)
    stack.push_back({file, line, function, {}, library});
  return stack;
}

template <class Enum>
Enum named(std::string_view name, Enum last) {
  if (const auto value = scenario::parse_name(name, last)) return *value;
  throw InputError("no such name: " + std::string(name));
}

using PyAlsoWith = std::optional<std::pair<bool, bool>>;

inline PyAlsoWith pair_from(const std::optional<AlsoWith>& also_with) {
  if (!also_with) return {};
  return std::pair(also_with->equal_steps, also_with->equal_batches);
}

inline std::string from_bytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes to_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }

}  // namespace ranksim::python

// Lets Python decide the order in which sets are iterated. A process's string hashes are fixed when
// it starts, so this is the only way to try another order without importing torch again.

#include <algorithm>
#include <span>
#include <utility>

#include "python/module/module.hpp"

namespace ranksim::python {
namespace {

PyObject* iterate_by = nullptr;

PyObject* iterate(PyObject* set) { return PyObject_CallFunctionObjArgs(iterate_by, set, nullptr); }

// The stable ABI hides where a type keeps its slots, but tells what they hold.
void replace_iter(PyTypeObject* type, void* replacement) {
  const auto bytes =
      nb::cast<std::size_t>(nb::handle(&PyType_Type).attr("__sizeof__")(nb::handle(type)));
  const std::span slots(reinterpret_cast<void**>(type), bytes / sizeof(void*));
  std::replace(slots.begin(), slots.end(), PyType_GetSlot(type, Py_tp_iter), replacement);
}

}  // namespace

void bind_set_order(nb::module_& module) {
  // `set.__iter__` stays as it was, for the function to use. None ends it.
  module.def(
      "iterate_sets_by",
      [](nb::handle function) {
        static void* const plain = PyType_GetSlot(&PySet_Type, Py_tp_iter);
        nb::handle(std::exchange(iterate_by, function.inc_ref().ptr())).dec_ref();
        for (PyTypeObject* type : {&PySet_Type, &PyFrozenSet_Type})
          replace_iter(type, function.is_none() ? plain : reinterpret_cast<void*>(iterate));
      },
      nb::arg().none());
}

}  // namespace ranksim::python

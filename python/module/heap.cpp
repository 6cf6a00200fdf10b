// A forked rank copies each page that it writes to. If its small objects go into the gaps that the
// imports left all over the heaps of malloc and of Python, that is a page for each few. With the
// gaps filled, they lie together.

#include <cstdlib>

#include "python/module/module.hpp"

namespace ranksim::python {
namespace {

constexpr std::size_t kGrain = 16;
constexpr std::size_t kLargestSmallBlock = 512;
constexpr std::size_t kFreshRunBytes = 8 << 10;  // so many in a row come from no gap
constexpr std::size_t kMostFilledBytes = 32 << 20;

// The blocks are never freed.
void fill_gaps_of(void* (*allocate)(std::size_t)) {
  std::size_t filled = 0;
  for (std::size_t size = kLargestSmallBlock; size != 0; size -= kGrain) {
    volatile std::uintptr_t last = 0;  // or the compiler would drop the allocations
    for (std::size_t run = 0; run < kFreshRunBytes && filled < kMostFilledBytes; filled += size) {
      const auto block = reinterpret_cast<std::uintptr_t>(allocate(size));
      run = block - last <= size + kGrain ? run + size : 0;
      last = block;
    }
  }
}

}  // namespace

void bind_heap(nb::module_& module) {
  module.def("fill_heap_gaps", [] {
    fill_gaps_of([](std::size_t size) { return std::malloc(size); });
    fill_gaps_of(PyObject_Malloc);
  });
}

}  // namespace ranksim::python

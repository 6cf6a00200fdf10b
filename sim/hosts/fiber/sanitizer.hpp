#pragma once

#include <cstddef>

// AddressSanitizer's hooks, bound weakly: they work whenever the program has ASan, even if this
// library was built without it.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack, const void* low,
                                                  std::size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack, const void** old_low,
                                                   std::size_t* old_size);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* memory, std::size_t size);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace ranksim::fiber::sanitizer {

inline bool active() { return __sanitizer_start_switch_fiber != nullptr; }

inline void unpoison(const void* memory, std::size_t size) {
  if (__asan_unpoison_memory_region != nullptr) __asan_unpoison_memory_region(memory, size);
}

}  // namespace ranksim::fiber::sanitizer

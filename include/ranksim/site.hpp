#pragma once

namespace ranksim {

// A place in the user's source. As a default argument, `Site::here()` is the caller's line, so a
// helper that takes and passes on a Site has its calls reported at the line that called it.
struct Site {
  const char* file = "";
  const char* function = "";
  int line = 0;

  // The builtins stand in for std::source_location, which clang 14 lacks.
  static constexpr Site here(const char* file = __builtin_FILE(),
                             const char* function = __builtin_FUNCTION(),
                             int line = __builtin_LINE()) {
    return {file, function, line};
  }
};

}  // namespace ranksim

#pragma once

namespace ranksim {

// The runner's commands, over the scenarios of this binary. Returns the exit code. The CMake
// target `ranksim::main` supplies a `main` that only calls this.
int main(int argc, const char* const* argv);

}  // namespace ranksim

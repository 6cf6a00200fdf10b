#pragma once

#include <map>
#include <optional>
#include <string>

namespace ranksim::cuda {

// What it takes to start a program with the stand-ins in front of its libraries.

// Throws InputError if there is no such program.
[[nodiscard]] std::string locate_program(const std::string& name);

// Why the stand-ins cannot get in front of this program, if that shows in its file.
[[nodiscard]] std::optional<std::string> obstacle_in(const std::string& file);

// Throws std::runtime_error if the stand-ins are not to be found.
[[nodiscard]] std::map<std::string, std::string> standin_variables(const std::string& server);

}  // namespace ranksim::cuda

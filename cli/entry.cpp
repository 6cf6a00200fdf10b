// Alone in its object file, so that a program with a `main` of its own can link the same library.

#include "ranksim/main.hpp"

int main(int argc, char** argv) { return ranksim::main(argc, argv); }

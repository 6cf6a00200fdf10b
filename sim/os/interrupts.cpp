#include "sim/os/interrupts.hpp"

namespace ranksim::os {
namespace {

volatile std::sig_atomic_t held_signal = 0;

}  // namespace

InterruptGuard::InterruptGuard() {
  struct sigaction hold {};
  hold.sa_handler = [](int signal) { held_signal = signal; };
  for (std::size_t i = 0; i < kCancellingSignals.size(); ++i) {
    sigaction(kCancellingSignals.at(i), nullptr, &previous_.at(i));
    if (previous_.at(i).sa_handler != SIG_IGN) sigaction(kCancellingSignals.at(i), &hold, nullptr);
  }
}

InterruptGuard::~InterruptGuard() {
  for (std::size_t i = 0; i < kCancellingSignals.size(); ++i)
    sigaction(kCancellingSignals.at(i), &previous_.at(i), nullptr);
  if (held_signal != 0) raise(held_signal);
}

void InterruptGuard::check() {
  if (held_signal != 0) throw Interrupted();
}

void InterruptGuard::leave_to_parent() {
  for (const int signal : kCancellingSignals)
    std::signal(signal, signal == SIGINT ? SIG_IGN : SIG_DFL);
}

}  // namespace ranksim::os

#include "sim/compare/dependence.hpp"

#include <fmt/format.h>

#include "sim/compare/pairing.hpp"

namespace ranksim::compare {
namespace {

const Printer* printer_at(const Transcript& run, const Path& path) {
  const auto found = run.printers.find(path);
  return found == run.printers.end() ? nullptr : &found->second;
}

// A line that comes at another point of the run is another line, whatever it says.
std::string label_in_time(const Line& line) {
  return fmt::format("{} {} {}", line.steps, line.batches, label_of_line(line));
}

}  // namespace

bool trains_alike(const Transcript& run, const Transcript& perturbed) {
  return run.parameters == perturbed.parameters;
}

Dependence::Dependence(const Transcript& run, const Transcript& reclocked,
                       std::span<const Transcript* const> perturbed) {
  for (const auto& [path, printer] : reclocked.printers) {
    if (!run.printers.contains(path)) noisy_paths_.insert(path);
  }
  for (const auto& [path, printer] : run.printers)
    find_noise(path, printer, printer_at(reclocked, path));
  for (const Transcript* each : perturbed) find_moves(run, *each);
}

// A timing may repeat by chance, so a place in a line is noise in all turns if it is in one.
void Dependence::find_noise(const Path& path, const Printer& printer, const Printer* again) {
  const bool is_erratic = again == nullptr || again->count != printer.count;
  if (is_erratic) noisy_paths_.insert(path);
  std::set<std::pair<std::string, std::ptrdiff_t>> places;
  const auto place_of = [](const Line& line, const Number& number) {
    return std::pair(number.label, &number - line.numbers.data());
  };
  for (const auto& [line, other] :
       is_erratic ? Pairs<Line>() : pair_up(printer.kept, again->kept, label_of_line)) {
    for (const auto& [ours, theirs] : pair_up(line->numbers, other->numbers, label_of_number)) {
      if (ours == nullptr || theirs == nullptr || ours->label != theirs->label)
        noisy_labels_.emplace(path, (ours == nullptr ? theirs : ours)->label);
      if (ours != nullptr && (theirs == nullptr || ours->text != theirs->text))
        places.insert(place_of(*line, *ours));
    }
  }
  for (const Line& line : printer.kept) {
    for (const Number& number : line.numbers) {
      if (!is_erratic && !places.contains(place_of(line, number))) continue;
      noisy_.insert(&number);
      if (again != nullptr) tried_.insert(&number);
    }
  }
}

void Dependence::find_moves(const Transcript& run, const Transcript& perturbed) {
  // Once the changes have reached the parameters, even a local loss moves.
  const auto same_steps = static_cast<std::uint64_t>(
      std::ranges::mismatch(run.parameters, perturbed.parameters).in1 - run.parameters.begin());
  const auto is_in_time = [&](const Line* line) {
    return line == nullptr || line->steps < same_steps || trains_alike(run, perturbed);
  };
  std::set<Path> paths;
  for (const Transcript* each : {&run, &perturbed}) {
    for (const auto& [path, printer] : each->printers) paths.insert(path);
  }
  const Printer none;
  for (const Path& path : paths) {
    if (noisy_paths_.contains(path)) continue;
    const Printer* const ours = printer_at(run, path);
    const Printer* const theirs = printer_at(perturbed, path);
    for (const auto& [line, changed] :
         pair_by_label((ours != nullptr ? *ours : none).kept,
                       (theirs != nullptr ? *theirs : none).kept, label_in_time)) {
      if (is_in_time(line) && is_in_time(changed)) find_moves(path, line, changed);
    }
  }
}

void Dependence::find_moves(const Path& path, const Line* line, const Line* changed) {
  if (changed == nullptr) return;  // the changes may have ended that run
  const std::vector<Number> none;
  for (const auto& [ours, theirs] :
       pair_up(line != nullptr ? line->numbers : none, changed->numbers, label_of_number)) {
    tried_.insert(ours);
    const std::string& label = (ours != nullptr ? ours : theirs)->label;
    if (noisy_.contains(ours) || noisy_labels_.contains({path, label})) continue;
    if (ours != nullptr && theirs != nullptr && ours->text == theirs->text) continue;
    labels_.emplace(path, label);
    if (ours != nullptr) dependent_.insert(ours);
  }
}

}  // namespace ranksim::compare

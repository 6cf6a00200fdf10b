#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "sim/judge/compare.hpp"
#include "sim/judge/trials.hpp"

namespace ranksim::judge {

// Measures how far rounding can set two runs' results apart, from the arithmetic that they do.
//
// Each side is run again, rounding up and rounding down. Midway between the two lies about the
// exact result, so the distance to it is a sample of that side's error. Errors can cancel by luck,
// so more samples are taken on data that is nudged in its last places.
//
// Rounding excuses a large gap only if the expected result is itself that sensitive to the data.
// Otherwise it is the several ranks that lose the result, which is a fault.
class RoundingGauge {
 public:
  struct Side {
    std::function<Trial(const Variation&)> run;
    std::span<const Result> results;  // of its plain run, for the ranks that hold one
  };

  struct Setting {
    std::uint64_t rng_seed = 0;
    std::size_t rows = 0;
    std::size_t ranks = 0;
    double coarsest_epsilon = 0;  // in the plain runs
    DataFacts data{};
    bool is_hurried = false;
  };

  RoundingGauge(Side actual, Side expected, const Setting& setting);

  // Makes a few runs, and widens the leeway by what they show. Returns false once no more are
  // worth making.
  bool widen(Leeway& leeway);

  // Whether the code could not be run with another rounding, so that a small gap says nothing.
  [[nodiscard]] bool is_blind() const;

  // How far rounding moves the value at this path, if that would cover its gap.
  [[nodiscard]] std::optional<double> magnified_at(std::string_view path) const;

 private:
  // What is known of one of the expected result's entries.
  struct Reading {
    double size = 0;
    double gap = 0;                 // the widest of any rank
    double sensitivity = 0;         // to the data
    bool is_stirred = false;        // by a nudge
    bool is_finite_nearby = false;  // on nudged data

    // By side.
    std::array<double, 2> error{};
    std::array<bool, 2> wavers{};                 // rounding decides whether it is finite
    std::array<std::uint64_t, 2> other_values{};  // that nudges gave it
    std::array<double, 2> spacing{};              // the lowest bit of any of those
  };

  // An entry in a side's plain run, and at one point under each rounding.
  struct Sample {
    double start;
    double nearest;
    double up;
    double down;
    bool has_other_rows;
  };

  [[nodiscard]] const Result& expected() const;
  [[nodiscard]] double rounding_of(const Reading& reading) const;
  [[nodiscard]] double ceiling_of(const Reading& reading, Scalar value) const;
  [[nodiscard]] double leeway_of(const Reading& reading, Scalar value) const;
  [[nodiscard]] bool is_hopeless() const;
  [[nodiscard]] bool ceiling_decides() const;

  std::vector<Result> results_of(std::size_t side, const Variation& variation);
  bool repeats(std::size_t side);
  void sample_error(std::size_t side, std::uint64_t point);
  void read(Reading& reading, std::size_t side, Sample sample);
  void sample_sensitivity(std::uint64_t turn);

  std::array<Side, 2> sides_;  // the expected one first
  Setting setting_;
  std::vector<Reading> readings_;
  std::uint64_t error_turns_ = 0;
  std::uint64_t sensitivity_turns_ = 0;
  std::uint64_t samples_ = 0;
  std::array<std::optional<bool>, 2> repeats_{};  // by side, once that has been tried
  bool stalled_ = false;
};

}  // namespace ranksim::judge

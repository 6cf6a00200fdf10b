#include "sim/judge/spread.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace ranksim::judge {
namespace {

// In standard errors. Chance gives this less than once in a billion comparisons.
constexpr double kMostGapOfMeans = 7.5;

// What the runs hold at one path.
struct Sample {
  std::vector<Scalar> values;  // ascending, without the NaNs
  std::size_t nans = 0;

  [[nodiscard]] std::size_t runs() const { return values.size() + nans; }

  [[nodiscard]] double mean() const {
    double sum = 0;
    for (const Scalar value : values) sum += value.as<double>();
    return sum / static_cast<double>(values.size());
  }

  [[nodiscard]] double variance_of_mean() const {
    const double centre = mean();
    double sum = 0;
    for (const Scalar value : values) sum += std::pow(value.as<double>() - centre, 2);
    return sum / static_cast<double>(values.size() * (values.size() - 1));
  }
};

using Samples = std::map<std::string_view, Sample>;

bool ascending_with_nans_last(Scalar a, Scalar b) { return a < b || (!is_nan(a) && is_nan(b)); }

Samples samples_of(std::span<const Result> runs) {
  Samples samples;
  for (const Result& result : runs) {
    for (const auto& [path, value] : result.entries()) {
      Sample& sample = samples[path];
      if (is_nan(value)) ++sample.nans;
      if (!is_nan(value)) sample.values.push_back(value);
    }
  }
  for (auto& entry : samples) std::sort(entry.second.values.begin(), entry.second.values.end());
  return samples;
}

// A path that one side always has must turn up on the other.
bool paths_agree(const Samples& a, std::size_t a_runs, const Samples& b, std::size_t b_runs) {
  const auto covered = [](const Samples& from, std::size_t runs, const Samples& by) {
    return std::all_of(from.begin(), from.end(), [&](const auto& entry) {
      return entry.second.runs() < runs || by.contains(entry.first);
    });
  };
  return covered(a, a_runs, b) && covered(b, b_runs, a);
}

template <class Alike>
bool alike_at_every_path(std::span<const Result> a_runs, std::span<const Result> b_runs,
                         Alike alike) {
  const Samples a = samples_of(a_runs);
  const Samples b = samples_of(b_runs);
  return paths_agree(a, a_runs.size(), b, b_runs.size()) &&
         std::all_of(a.begin(), a.end(), [&](const auto& entry) {
           const auto other = b.find(entry.first);
           if (other == b.end() || (entry.second.nans != 0 && other->second.nans != 0)) return true;
           return !entry.second.values.empty() && !other->second.values.empty() &&
                  alike(entry.second, other->second, entry.first);
         });
}

bool ranges_touch(const Sample& a, const Sample& b, const Leeway& leeway, std::string_view path) {
  const Scalar highest_low = std::max(a.values.front(), b.values.front());
  const Scalar lowest_high = std::min(a.values.back(), b.values.back());
  return highest_low <= lowest_high || leeway.admits(highest_low, lowest_high, path);
}

constexpr std::size_t kDeepestRows = 3;

// A result's values, sorted, in sets that share the subscript at one depth. At depth 0 there is one
// set.
std::vector<std::vector<Scalar>> sets_of(const Result& result, std::size_t depth) {
  std::map<std::string_view, std::vector<Scalar>> by_subscript;
  for (const auto& [path, value] : result.entries()) {
    std::string_view rest = depth == 0 ? std::string_view() : path;
    for (std::size_t level = 1; level < depth; ++level)
      rest.remove_prefix(std::min(rest.find('[', 1), rest.size()));
    by_subscript[rest.substr(0, rest.find(']'))].push_back(value);
  }
  std::vector<std::vector<Scalar>> sets;
  for (auto& [subscript, values] : by_subscript) {
    std::sort(values.begin(), values.end(), ascending_with_nans_last);
    sets.push_back(std::move(values));
  }
  std::sort(sets.begin(), sets.end(), [](const auto& a, const auto& b) {
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(),
                                        ascending_with_nans_last);
  });
  return sets;
}

bool have_same_sets(const Result& a, const Result& b, const Leeway& leeway, std::size_t depth) {
  const auto x = sets_of(a, depth);
  const auto y = sets_of(b, depth);
  return std::equal(x.begin(), x.end(), y.begin(), y.end(),
                    [&](const auto& ours, const auto& theirs) {
                      return std::equal(ours.begin(), ours.end(), theirs.begin(), theirs.end(),
                                        [&](Scalar p, Scalar q) { return leeway.admits(p, q); });
                    });
}

}  // namespace

bool varies(const Spread& runs, const Leeway& leeway) {
  return std::any_of(runs.begin(), runs.end(), [&](const Result& run) {
    return find_difference(run, runs[0], leeway).has_value();
  });
}

bool is_permutation(const Result& a, const Result& b, const Leeway& leeway) {
  return a.entries().size() == b.entries().size() && have_same_sets(a, b, leeway, 0);
}

bool has_same_rows(const Result& result, const Spread& runs, const Leeway& leeway) {
  for (std::size_t depth = 0; depth <= kDeepestRows; ++depth) {
    const auto like_first = [&](const Result& run) {
      return have_same_sets(run, runs[0], leeway, depth);
    };
    if (std::all_of(runs.begin(), runs.end(), like_first) && !like_first(result)) return false;
  }
  return true;
}

bool lists_rows(const Spread& runs, const Leeway& leeway) {
  const auto same_values = [&](const Result& run) { return is_permutation(run, runs[0], leeway); };
  return varies(runs, leeway) && std::all_of(runs.begin(), runs.end(), same_values);
}

bool lies_within(const Result& result, const Spread& runs, const Leeway& leeway) {
  return alike_at_every_path(std::span(&result, 1), runs,
                             [&](const Sample& a, const Sample& b, std::string_view path) {
                               return ranges_touch(a, b, leeway, path);
                             });
}

bool could_be_alike(const Spread& a, const Spread& b, const Leeway& leeway) {
  return alike_at_every_path(a, b, [&](const Sample& x, const Sample& y, std::string_view path) {
    constexpr std::size_t kLeastForMeans = 16;
    if (std::min(x.values.size(), y.values.size()) < kLeastForMeans) return true;
    const double error = std::sqrt(x.variance_of_mean() + y.variance_of_mean());
    if (!(error > 0) || std::isinf(error)) return ranges_touch(x, y, leeway, path);
    return std::abs(x.mean() - y.mean()) <= kMostGapOfMeans * error ||
           leeway.admits(x.mean(), y.mean(), path);
  });
}

}  // namespace ranksim::judge

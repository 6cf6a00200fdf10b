#include "sim/report/gradient_map.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "sim/report/printable.hpp"

namespace ranksim::report {
namespace {

using ErrorRows = std::span<const detail::GradientErrors::Row>;

constexpr std::size_t kMostLayers = 64;  // past this, a row stands for a run of parameters
constexpr std::size_t kLongestLayerName = 56;
constexpr std::size_t kLetterWidth = 8;
constexpr std::size_t kCellSize = 20;

std::string name_of_layer(ErrorRows rows) {
  const std::string& first = rows.front().parameter;
  const std::string more = rows.size() == 1 ? "" : fmt::format(" +{}", rows.size() - 1);
  return printable(first, kLongestLayerName) + more;
}

std::string draw_cell(ErrorRows rows, std::size_t column, const detail::GradientErrors& all,
                      std::size_t x, std::size_t y) {
  const auto& worst = *std::ranges::max_element(
      rows, {}, [&](const auto& row) { return row.errors.at(column).value_or(-1); });
  const std::optional<double> error = worst.errors[column];
  if (!error) return {};
  const bool differs = *error > all.tolerance;
  const double shade =
      differs ? std::min(1.0, 1 - 0.75 * std::log(*error) / std::log(all.tolerance)) : 0.2;
  return fmt::format(R"(<rect class={} x="{}" y="{}" width="{}" height="{}" fill-opacity="{:.2f}">)"
                     "<title>{}, step {}: {:.2g}% off</title></rect>",
                     differs ? "off" : "same", x, y, kCellSize - 2, kCellSize - 2, shade,
                     escaped(worst.parameter), all.steps[column], 100 * *error);
}

}  // namespace

std::string draw_gradient_errors(const detail::GradientErrors& errors) {
  if (errors.rows.empty()) return {};
  const std::size_t each = (errors.rows.size() + kMostLayers - 1) / kMostLayers;
  std::vector<ErrorRows> layers;
  std::size_t left = 6 * kLetterWidth;
  for (std::size_t first = 0; first < errors.rows.size(); first += each) {
    layers.push_back(
        ErrorRows(errors.rows).subspan(first, std::min(each, errors.rows.size() - first)));
    left = std::max(left, (name_of_layer(layers.back()).size() + 2) * kLetterWidth);
  }
  std::string cells = R"(<text class=dim x="0" y="13">step</text>)";
  for (std::size_t column = 0; column < errors.steps.size();
       column += errors.steps.size() < 10 ? 1 : 4)
    cells += fmt::format(R"(<text class=dim x="{}" y="13">{}</text>)",
                         left + column * kCellSize + 4, errors.steps[column]);
  std::size_t y = kCellSize;
  for (const ErrorRows rows : layers) {
    cells +=
        fmt::format("\n<text x=\"0\" y=\"{}\">{}</text>", y + 13, escaped(name_of_layer(rows)));
    for (std::size_t column = 0; column < errors.steps.size(); ++column)
      cells += draw_cell(rows, column, errors, left + column * kCellSize, y);
    y += kCellSize;
  }
  return fmt::format(
      "<h2>Gradient error by layer and step</h2><p class=dim>Green is within rounding of the one "
      "rank's gradient. Red is more than {:.2g}% off, and full red is 100%. Point at a cell for "
      "its "
      "figure.</p><div class=wide><svg id=gradients width=\"{}\" height=\"{}\" role=img "
      "aria-label=\"Gradient error by layer and step\">{}</svg></div>\n",
      100 * errors.tolerance, left + (errors.steps.size() + 2) * kCellSize, y, cells);
}

}  // namespace ranksim::report

#include "ranksim/values.hpp"

#include <utility>

namespace ranksim {

using Kind = detail::ValueSpec::Kind;

Values Values::as(std::vector<ScalarType> types) const {
  Values changed = *this;
  changed.spec_.types = std::move(types);
  return changed;
}

Values Values::with_nan() const {
  Values changed = *this;
  changed.spec_.with_nan = true;
  return changed;
}

Values Values::with_infinity() const {
  Values changed = *this;
  changed.spec_.with_infinity = true;
  return changed;
}

Values floats(double low, double high) {
  return Values({.kind = Kind::floats, .low = low, .high = high, .types = {kPyFloat}});
}

Values integers(std::int64_t low, std::int64_t high) {
  return Values({.kind = Kind::integers, .low = low, .high = high, .types = {kPyInt}});
}

Values bools() { return Values({.kind = Kind::integers, .low = 0, .high = 1, .types = {kPyBool}}); }

Values keys(std::vector<std::string> names) {
  return Values({.kind = Kind::keys, .keys = std::move(names)});
}

}  // namespace ranksim

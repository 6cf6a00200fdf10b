#include "sim/model/call.hpp"

namespace ranksim::model {

const CallExtras& Call::extra() const {
  static const CallExtras kNone;
  return extras ? *extras : kNone;
}

std::vector<std::size_t> Call::shape() const {
  if (dims == 0) return {};
  if (dims >= 2) return extra().shape;
  return {count};
}

}  // namespace ranksim::model

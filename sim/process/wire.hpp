#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "sim/model/call.hpp"

// Messages as bytes, between processes of one build on one machine. A struct takes part by having a
// `fields` that ties its members.
namespace ranksim::process::wire {

auto fields(auto& self) -> decltype(self.fields()) { return self.fields(); }

inline auto fields(Frame& f) { return std::tie(f.file, f.line, f.function, f.source, f.library); }
inline auto fields(model::Key& k) {
  return std::tie(k.slot, k.text, k.selects, k.stores, k.packs, k.literal);
}
inline auto fields(model::Caller& c) {
  return std::tie(c.name, c.stack, c.keys, c.dtype_origin, c.shape_origin, c.pickled, c.state);
}
inline auto fields(model::CallExtras& e) {
  return std::tie(e.label, e.shape, e.scale, e.has_splits, e.send_splits, e.recv_splits, e.color,
                  e.key, e.members, e.rng_seed, e.rng_offset, e.rng_must_differ, e.rng_text,
                  e.caller);
}

template <class T>
inline constexpr bool kIsVariant = false;
template <class... Ts>
inline constexpr bool kIsVariant<std::variant<Ts...>> = true;

template <class T>
void write(std::string& out, const T& value) {
  if constexpr (kIsVariant<T>) {
    write(out, value.index());
    std::visit([&](const auto& held) { write(out, held); }, value);
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    out.append(reinterpret_cast<const char*>(&value), std::is_empty_v<T> ? 0 : sizeof value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    write(out, value.size());
    out += value;
  } else if constexpr (requires { value.size(); }) {
    write(out, value.size());
    for (const auto& item : value) write(out, item);
  } else {
    std::apply([&](const auto&... field) { (write(out, field), ...); },
               fields(const_cast<T&>(value)));
  }
}

inline std::string_view take(std::string_view& in, std::size_t size) {
  if (size > in.size()) throw std::runtime_error("a message between processes is cut short");
  const std::string_view taken = in.substr(0, size);
  in.remove_prefix(size);
  return taken;
}

template <class T>
void read(std::string_view& in, T& value) {
  if constexpr (std::is_trivially_copyable_v<T> && !kIsVariant<T>) {
    if (!std::is_empty_v<T>)
      std::memcpy(static_cast<void*>(&value), take(in, sizeof value).data(), sizeof value);
  } else if constexpr (kIsVariant<T>) {
    std::size_t index = 0;
    read(in, index);
    [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
      ((index == kIndex ? read(in, value.template emplace<kIndex>()) : void()), ...);
    }
    (std::make_index_sequence<std::variant_size_v<T>>());
  } else if constexpr (requires { value.size(); }) {
    std::size_t size = 0;
    read(in, size);
    if constexpr (std::is_same_v<T, std::string>) {
      value = take(in, size);
    } else {
      while (value.size() < size) read(in, value.emplace_back());
    }
  } else {
    std::apply([&](auto&... field) { (read(in, field), ...); }, fields(value));
  }
}

}  // namespace ranksim::process::wire

#pragma once

#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

// Lets a struct cross between processes. It names every member, or else it does not compile.
#define RANKSIM_FIELDS(Type, ...)   \
  inline auto fields(Type& whole) { \
    auto& [__VA_ARGS__] = whole;    \
    return std::tie(__VA_ARGS__);   \
  }

// Values as bytes, between processes of one build.
namespace ranksim::os::wire {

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
  } else if constexpr (requires { value.has_value(); }) {
    write(out, value.has_value());
    if (value) write(out, *value);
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
  } else if constexpr (requires { value.has_value(); }) {
    if (take(in, sizeof(bool))[0] != 0) read(in, value.emplace());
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

template <class T>
[[nodiscard]] std::string pack(const T& value) {
  std::string bytes;
  write(bytes, value);
  return bytes;
}

template <class T>
[[nodiscard]] T unpack(std::string_view bytes) {
  T value{};
  read(bytes, value);
  return value;
}

}  // namespace ranksim::os::wire

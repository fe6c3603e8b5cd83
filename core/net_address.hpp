// IPv4 addresses and UDP ports, in host byte order.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sluice {

enum class Ipv4 : std::uint32_t {};

struct NetAddress {
  Ipv4 ip{};
  std::uint16_t port = 0;

  friend bool operator==(const NetAddress&, const NetAddress&) = default;
};

struct Subnet {
  Ipv4 ip{};  // any address inside it
  std::uint8_t prefix = 32;

  [[nodiscard]] bool contains(Ipv4 other) const {
    const std::uint64_t differing = static_cast<std::uint32_t>(ip) ^ static_cast<std::uint32_t>(other);
    return differing >> (32 - prefix) == 0;
  }
};

std::string to_string(Ipv4 ip);
std::string to_string(NetAddress address);

std::optional<Ipv4> parse_ipv4(std::string_view text);
std::optional<std::uint16_t> parse_port(std::string_view text);  // 1 to 65535

// HOST[:PORT], where HOST may be a name. Throws Error.
NetAddress resolve_host(std::string_view text, std::uint16_t fallback_port);

}  // namespace sluice

// What an Address holds.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/bytes.hpp"
#include "core/net_address.hpp"
#include "sluice/address.hpp"

namespace sluice {

// Random and public. Zero is never one.
enum class EndpointId : std::uint64_t {};

// Random for each run of an engine, which tells a restart from a delay. Zero is never one.
enum class Incarnation : std::uint64_t {};

// Which of a node's engines. They share the node's addresses, and each has its own incarnation.
using EngineIndex = std::uint8_t;

using Secret = std::array<std::byte, 16>;

// Plain data with no padding, so it can cross rings and the wire as it is.
struct Locator {
  static constexpr std::uint8_t current_format = 0x53;

  std::uint8_t format = current_format;
  EngineIndex engine = 0;
  std::uint16_t port = 0;
  Ipv4 ip{};
  Incarnation incarnation{};
  EndpointId endpoint{};
  Secret secret{};

  [[nodiscard]] NetAddress net() const { return {ip, port}; }
};
static_assert(sizeof(Locator) == Address::size);

Locator to_locator(const Address& address);
Address to_address(const Locator& locator);

// From the kernel's generator.
Secret random_secret();
std::uint64_t random_id();  // never zero

// SipHash: proves knowledge of `key` without showing it.
std::uint64_t keyed_hash(const Secret& key, Bytes message);

}  // namespace sluice

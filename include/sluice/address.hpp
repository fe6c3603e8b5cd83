// Where an endpoint is, and the right to talk to it. An address holds a secret: share it as one.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "sluice/export.hpp"

namespace sluice {

class SLUICE_API Address {
 public:
  static constexpr std::size_t size = 40;

  // Both throw Error when the input is not an address.
  static Address from_bytes(std::span<const std::byte> bytes);
  static Address parse(std::string_view text);

  [[nodiscard]] std::span<const std::byte, size> bytes() const { return bytes_; }
  [[nodiscard]] std::string to_string() const;

  friend bool operator==(const Address&, const Address&) = default;

 private:
  Address() = default;

  std::array<std::byte, size> bytes_{};
};

}  // namespace sluice

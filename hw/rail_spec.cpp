#include "hw/rail_spec.hpp"

#include <absl/strings/str_split.h>

#include <charconv>
#include <vector>

#include "core/bytes.hpp"
#include "core/error.hpp"

namespace sluice::hw {
namespace {

constexpr auto npos = std::string_view::npos;

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

// Not "this network", multicast or reserved, nor the number or broadcast address of its subnet.
bool names_a_host(Subnet address) {
  const std::uint32_t first_byte = raw(address.ip) >> 24;
  if (first_byte == 0 || first_byte >= 224) return false;
  if (address.prefix >= 31) return true;
  const std::uint32_t host_mask = ~std::uint32_t{0} >> address.prefix;
  const std::uint32_t host = raw(address.ip) & host_mask;
  return host != 0 && host != host_mask;
}

Subnet parse_address(std::string_view text) {
  const auto address = parse_subnet(text);
  if (!address) {
    fail(Errc::invalid_argument, "'{}' is not ADDRESS/PREFIX; write it like @10.0.0.1/24", text);
  }
  if (!names_a_host(*address)) {
    fail(Errc::invalid_argument, "{} is not the address of a host; give this rail's own, like @10.0.0.1/24",
         text);
  }
  return *address;
}

Ipv4 parse_gateway(std::string_view text, Subnet own) {
  const auto gateway = parse_ipv4(text);
  if (!gateway)
    fail(Errc::invalid_argument, "'{}' is not an address; write it like gateway=10.0.0.254", text);
  if (!own.contains(*gateway) || *gateway == own.ip) {
    fail(Errc::invalid_argument, "gateway {} is not another host of {}/{}; name a router on that subnet",
         to_string(*gateway), to_string(own.ip), own.prefix);
  }
  return *gateway;
}

void parse_option(std::string_view text, Subnet own, RailSpec& spec) {
  const std::string_view value = text.substr(text.find('=') + 1);
  if (text.starts_with("gateway=")) {
    spec.gateway = parse_gateway(value, own);
  } else if (text.starts_with("mtu=")) {
    spec.mtu = parse_number<std::uint16_t>(value);
    if (!spec.mtu) fail(Errc::invalid_argument, "'{}' is not an MTU; write it like mtu=9000", value);
  } else {
    fail(Errc::invalid_argument, "'{}' is not an option; after the address, use gateway=ADDRESS or mtu=BYTES",
         text);
  }
}

}  // namespace

std::optional<Subnet> parse_subnet(std::string_view text) {
  const std::size_t slash = text.find('/');
  const auto ip = parse_ipv4(text.substr(0, slash));
  if (!ip || slash == npos) return std::nullopt;
  const auto prefix = parse_number<std::uint8_t>(text.substr(slash + 1));
  if (!prefix || *prefix > 32) return std::nullopt;
  return Subnet{*ip, *prefix};
}

RailSpec parse_rail_spec(std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::string_view rest = colon == npos ? "" : text.substr(colon + 1);
  const std::size_t at = rest.rfind('@');
  RailSpec spec{.driver = std::string(text.substr(0, colon)), .device = std::string(rest.substr(0, at))};
  if (spec.driver.empty() || spec.device.empty()) {
    fail(Errc::invalid_argument, "it is not DRIVER:DEVICE[@ADDRESS/PREFIX]; write it like udp:eth1");
  }
  if (at == npos) return spec;

  const std::vector<std::string> parts = absl::StrSplit(std::string(rest.substr(at + 1)), ',');
  const Subnet address = parse_address(parts.front());
  spec.address = address;
  for (const std::string& option : std::span(parts).subspan(1)) parse_option(option, address, spec);
  return spec;
}

}  // namespace sluice::hw

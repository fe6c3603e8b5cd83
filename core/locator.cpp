#include "core/locator.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <sodium.h>

#include "core/error.hpp"

namespace sluice {
namespace {

constexpr std::string_view scheme = "sluice://";
constexpr std::size_t key_offset = offsetof(Locator, incarnation);  // shown in hex, after the engine
constexpr std::size_t key_size = sizeof(Locator) - key_offset;
constexpr std::size_t hex_digits = 2 * (sizeof(EngineIndex) + key_size);

}  // namespace

Locator to_locator(const Address& address) { return load<Locator>(address.bytes().data()); }

Address to_address(const Locator& locator) {
  return Address::from_bytes(std::as_bytes(std::span(&locator, 1)));
}

Secret random_secret() {
  Secret secret;
  randombytes_buf(secret.data(), secret.size());
  return secret;
}

std::uint64_t random_id() { return load<std::uint64_t>(random_secret().data()) | 1U; }

std::uint64_t keyed_hash(const Secret& key, Bytes message) {
  static_assert(sizeof key == crypto_shorthash_KEYBYTES && sizeof(std::uint64_t) == crypto_shorthash_BYTES);
  std::uint64_t hash = 0;
  crypto_shorthash(reinterpret_cast<unsigned char*>(&hash),
                   reinterpret_cast<const unsigned char*>(message.data()), message.size(),
                   reinterpret_cast<const unsigned char*>(key.data()));
  return hash;
}

Address Address::from_bytes(std::span<const std::byte> bytes) {
  if (bytes.size() != size || load<Locator>(bytes.data()).format != Locator::current_format) {
    fail(Errc::invalid_argument, "these {} bytes are not a Sluice address; pass Address::bytes() whole",
         bytes.size());
  }
  Address address;
  std::copy(bytes.begin(), bytes.end(), address.bytes_.begin());
  return address;
}

Address Address::parse(std::string_view text) {
  const std::string clean = absl::AsciiStrToLower(absl::StripAsciiWhitespace({text.data(), text.size()}));
  const std::size_t colon = clean.find(':', scheme.size());
  const std::size_t slash = clean.find('/', colon);
  if (clean.starts_with(scheme) && slash != std::string::npos) {
    const auto ip = parse_ipv4(clean.substr(scheme.size(), colon - scheme.size()));
    const auto port = parse_port(clean.substr(colon + 1, slash - colon - 1));
    const std::string hex = clean.substr(slash + 1);
    if (ip && port && hex.size() == hex_digits && std::all_of(hex.begin(), hex.end(), absl::ascii_isxdigit)) {
      const std::string bytes = absl::HexStringToBytes(hex);
      Locator locator{.engine = static_cast<EngineIndex>(bytes[0]), .port = *port, .ip = *ip};
      std::memcpy(reinterpret_cast<char*>(&locator) + key_offset, &bytes[1], key_size);
      return to_address(locator);
    }
  }
  // The text is not repeated, because a nearly right address holds a secret.
  fail(Errc::invalid_argument, "not a Sluice address; expected {}IP:PORT/ and {} hexadecimal digits", scheme,
       hex_digits);
}

std::string Address::to_string() const {
  const Locator locator = to_locator(*this);
  return fmt::format("{}{}/{:02x}{}", scheme, sluice::to_string(locator.net()), locator.engine,
                     absl::BytesToHexString({reinterpret_cast<const char*>(&bytes_[key_offset]), key_size}));
}

}  // namespace sluice

#include "dataplane/wire/frame.hpp"

#include <isa-l/crc.h>

namespace sluice::dataplane {

std::uint32_t crc32c(Bytes bytes) {
  // ISA-L does not write through the pointer, and leaves both inversions to its caller.
  auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
  return ~crc32_iscsi(data, static_cast<int>(bytes.size()), ~0U);
}

std::uint64_t open_proof(const Secret& secret, std::uint64_t challenge, const chunk::Open& open) {
  const std::array words{challenge, raw(open.source), raw(open.from), raw(open.to)};
  return keyed_hash(secret, std::as_bytes(std::span(words)));
}

std::uint64_t token_digest(std::string_view token) { return keyed_hash({}, std::as_bytes(std::span(token))); }

}  // namespace sluice::dataplane

#include "dataplane/wire/frame.hpp"

#include <isa-l/crc.h>

namespace sluice::dataplane {
namespace {

// ISA-L 2.30 returns with the upper halves of the vector registers in use. Until they are cleared, all SSE
// arithmetic in the thread, the application's too, runs several times more slowly.
void clear_upper_vectors() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx")) asm volatile("vzeroupper" ::: "memory");
#endif
}

}  // namespace

std::uint32_t crc32c(Bytes bytes) {
  // ISA-L does not write through the pointer, and leaves both inversions to its caller.
  auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
  const std::uint32_t checksum = ~crc32_iscsi(data, static_cast<int>(bytes.size()), ~0U);
  clear_upper_vectors();
  return checksum;
}

std::uint64_t open_proof(const Secret& secret, std::uint64_t challenge, const chunk::Open& open) {
  const std::array words{challenge, raw(open.source), raw(open.from), raw(open.to)};
  return keyed_hash(secret, std::as_bytes(std::span(words)));
}

std::uint64_t token_digest(std::string_view token) { return keyed_hash({}, std::as_bytes(std::span(token))); }

}  // namespace sluice::dataplane

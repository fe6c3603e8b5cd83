#include "dataplane/crypto/gcm.hpp"

#include <sodium.h>

#include <memory>
#include <new>

#include "core/error.hpp"

namespace sluice::dataplane {
namespace {

const std::uint8_t* octets(const void* bytes) { return static_cast<const std::uint8_t*>(bytes); }
std::uint8_t* octets(void* bytes) { return static_cast<std::uint8_t*>(bytes); }

IMB_MGR* start_library() {
  std::unique_ptr<IMB_MGR, decltype(&free_mb_mgr)> manager(alloc_mb_mgr(0), free_mb_mgr);
  if (manager == nullptr) throw std::bad_alloc();
  if ((manager->features & IMB_CPUFLAGS_SSE) != IMB_CPUFLAGS_SSE) {
    fail(Errc::system_failure,
         "encryption needs the AES-NI and PCLMULQDQ instructions, which this processor lacks; "
         "enable them in the firmware, or in the virtual machine's CPU model");
  }
  init_mb_mgr_auto(manager.get(), nullptr);
  return manager.release();
}

// Only its table of functions is used, so threads can share it. It is never freed, because endpoints that are
// closed at exit still send.
const IMB_MGR* library() {
  static const IMB_MGR* const manager = start_library();
  return manager;
}

}  // namespace

void require_cipher() { library(); }

CipherKey derive_key(const CipherKey& parent, Bytes context) {
  CipherKey key;
  crypto_generichash_blake2b(octets(key.data()), key.size(), octets(context.data()), context.size(),
                             octets(parent.data()), parent.size());
  return key;
}

void Gcm::expand(CipherKey key) {
  library_ = library();
  IMB_AES256_GCM_PRE(library_, key.data(), &schedule_);
  sodium_memzero(key.data(), key.size());
}

void Gcm::seal(const Nonce& nonce, const FrameHeader& header, Bytes plain, std::byte* sealed) const {
  gcm_context_data context;
  IMB_AES256_GCM_ENC(library_, &schedule_, &context, octets(sealed + tag_size), octets(plain.data()),
                     plain.size(), octets(nonce.data()), octets(&header), sizeof header, octets(sealed),
                     tag_size);
}

bool Gcm::open(const Nonce& nonce, const FrameHeader& header, Bytes sealed, std::byte* plain) const {
  static_assert(tag_size == crypto_verify_16_BYTES);
  std::array<std::uint8_t, tag_size> claimed;
  if (!take(sealed, claimed)) return false;
  std::array<std::uint8_t, tag_size> computed{};
  gcm_context_data context;
  IMB_AES256_GCM_DEC(library_, &schedule_, &context, octets(plain), octets(sealed.data()), sealed.size(),
                     octets(nonce.data()), octets(&header), sizeof header, computed.data(), tag_size);
  return crypto_verify_16(claimed.data(), computed.data()) == 0;
}

}  // namespace sluice::dataplane

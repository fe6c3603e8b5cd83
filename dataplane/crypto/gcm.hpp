// AES-256-GCM under a derived key. The cipher is the IPsec Multi-Buffer library's, and the derivation is
// libsodium's keyed BLAKE2b.
#pragma once

#include <intel-ipsec-mb.h>

#include <type_traits>

#include "core/bytes.hpp"
#include "dataplane/wire/format.hpp"
#include "dataplane/wire/keyring.hpp"

namespace sluice::dataplane {

// Throws Error unless this processor can run the cipher.
void require_cipher();

// Contexts with different purposes must differ in their first bytes.
CipherKey derive_key(const CipherKey& parent, Bytes context);

class Gcm {
 public:
  using Nonce = std::array<std::byte, 12>;

  template <class Context>
  void derive(const CipherKey& parent, const Context& context) {
    static_assert(std::has_unique_object_representations_v<Context>, "padding would differ between nodes");
    expand(derive_key(parent, std::as_bytes(std::span(&context, 1))));
  }

  // Writes the tag and then the ciphertext to `sealed`. The header is authenticated too.
  void seal(const Nonce& nonce, const FrameHeader& header, Bytes plain, std::byte* sealed) const;
  // The reverse. After false, `plain` holds nothing that may be used.
  [[nodiscard]] bool open(const Nonce& nonce, const FrameHeader& header, Bytes sealed,
                          std::byte* plain) const;

 private:
  void expand(CipherKey key);

  const IMB_MGR* library_ = nullptr;
  alignas(64) gcm_key_data schedule_{};
};

}  // namespace sluice::dataplane

#include "dataplane/crypto/control_cipher.hpp"

#include "dataplane/crypto/gcm.hpp"
#include "dataplane/wire/frame.hpp"

namespace sluice::dataplane {
namespace {

struct KeyContext {
  std::array<char, 16> purpose{"sluice 1 setup"};
  Salt salt;
};

// The checksum covers the tag, so the tag cannot cover the checksum.
FrameHeader header_of(const ControlFrame& frame) {
  auto header = load<FrameHeader>(frame.bytes.data());
  header.checksum = 0;
  return header;
}

}  // namespace

// The checksum stays, so that damage is not taken for another key, and a node with no key can say so.
void seal_control(const Keyring& keys, const Salt& salt, ControlFrame& frame) {
  const ControlFrame plain = frame;
  FrameHeader header = header_of(plain);
  header.mark_sealed(keys.epoch());
  header.set_salt(salt);
  Gcm gcm;
  gcm.derive(keys.current, KeyContext{.salt = salt});
  gcm.seal({}, header, plain.body(), store(frame.bytes.data(), header));
  frame.size = static_cast<std::uint16_t>(frame.size + tag_size);
  add_checksum(std::span(frame.bytes).first(frame.size));
}

bool open_control(const Keyring& keys, ControlFrame& frame) {
  const FrameHeader header = header_of(frame);
  const CipherKey* const parent = keys.find(header.epoch());
  if (parent == nullptr) return false;
  Gcm gcm;
  gcm.derive(*parent, KeyContext{.salt = header.salt()});
  ControlFrame plain = frame;
  if (!gcm.open({}, header, frame.body(), &plain.bytes[sizeof header])) return false;
  plain.size = static_cast<std::uint16_t>(frame.size - tag_size);
  frame = plain;
  return true;
}

}  // namespace sluice::dataplane

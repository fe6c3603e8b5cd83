#include "dataplane/crypto/frame_cipher.hpp"

#include "dataplane/crypto/gcm.hpp"

namespace sluice::dataplane {
namespace {

// Tells one of an engine's keys from the others of the same direction.
struct KeyName {
  ConnectionId connection{};
  std::uint64_t era = 0;
  std::uint8_t path_and_epoch = 0;

  friend bool operator==(const KeyName&, const KeyName&) = default;
};

KeyName name_of(const Connection& connection, const FrameHeader& header) {
  return {connection.local_id, header.number / frames_per_key, header.path_and_epoch};
}

// One end's contribution to the handshake.
struct End {
  Incarnation incarnation{};
  ConnectionId id{};
  std::uint64_t challenge = 0;
};

struct KeyContext {
  std::array<char, 16> purpose{"sluice 1 data"};
  End sender;
  End receiver;
  std::uint64_t path = 0;
  std::uint64_t era = 0;
};

KeyContext sending_context(const State& state, const Connection& connection, const FrameHeader& header) {
  return {.sender = {state.config.incarnation, connection.local_id, connection.local_challenge},
          .receiver = {connection.peer, connection.remote_id, connection.remote_challenge},
          .path = header.path(),
          .era = header.number / frames_per_key};
}

Gcm::Nonce nonce_of(const FrameHeader& header) {
  Gcm::Nonce nonce;
  store(store(nonce.data(), std::uint32_t{header.checksum}), std::uint64_t{header.number});
  return nonce;
}

// A takeover carries the frame numbers on. The salt is new in each process as well, for the case where a
// successor sends, fails, and leaves the old process to use the same numbers.
std::uint32_t salt_from(const Secret& seed) {
  return static_cast<std::uint32_t>(keyed_hash(seed, std::as_bytes(std::span("nonce salt"))));
}

}  // namespace

struct FrameCipher::CachedKey {
  KeyName name;
  Gcm gcm;
};

struct FrameCipher::PathKeys {
  CachedKey sending;
  CachedKey receiving;
};

FrameCipher::FrameCipher(const State& state)
    : state_(state),
      keyring_(state.config.keys),
      salt_(salt_from(state.config.seed)),
      spare_(std::make_unique<CachedKey>()) {
  require_cipher();
}

FrameCipher::~FrameCipher() = default;

void FrameCipher::rekey(const Keyring& keys) {
  keyring_ = keys;
  *spare_ = {};
  for (const std::unique_ptr<PathKeys>& cached : by_path_) {
    if (cached != nullptr) *cached = {};
  }
}

FrameCipher::PathKeys& FrameCipher::keys_of(std::uint32_t path) {
  if (path >= by_path_.size()) by_path_.resize(path + 1);
  if (by_path_[path] == nullptr) by_path_[path] = std::make_unique<PathKeys>();
  return *by_path_[path];
}

void FrameCipher::seal(std::uint32_t path, const Fragment& draft, Fragment& sealed) {
  auto header = load<FrameHeader>(draft.data);
  header.checksum = salt_;
  header.mark_sealed(keyring_.epoch());
  const Connection& connection = state_.connections.at(state_.paths.at(path).connection);
  CachedKey& key = keys_of(path).sending;
  if (const KeyName name = name_of(connection, header); key.name != name) [[unlikely]] {
    key.name = name;
    key.gcm.derive(keyring_.current, sending_context(state_, connection, header));
  }
  std::byte* const data = std::exchange(sealed, draft).data;
  sealed.data = data;
  const Bytes plain = Bytes(draft.data, draft.size).subspan(sizeof header + tag_size);
  key.gcm.seal(nonce_of(header), header, plain, store(data, header));
}

bool FrameCipher::open(std::uint32_t path, const FrameHeader& header, Bytes& body) {
  if (body.size() > incoming_.size()) return false;
  const Connection& connection = state_.connections.at(state_.paths.at(path).connection);
  const KeyName name = name_of(connection, header);
  CachedKey& latest = keys_of(path).receiving;
  CachedKey& key = latest.name == name ? latest : *spare_;
  if (key.name != name) [[unlikely]] {
    const CipherKey* const parent = keyring_.find(header.epoch());
    if (parent == nullptr) return false;
    KeyContext context = sending_context(state_, connection, header);
    std::swap(context.sender, context.receiver);
    key.name = name;
    key.gcm.derive(*parent, context);
  }
  if (!key.gcm.open(nonce_of(header), header, body, incoming_.data())) return false;
  // Neither a forged frame nor a late one displaces the key in use.
  if (&key != &latest && header.number >= state_.paths.at(path).received.end()) latest = key;
  body = Bytes(incoming_).first(body.size() - tag_size);
  return true;
}

}  // namespace sluice::dataplane

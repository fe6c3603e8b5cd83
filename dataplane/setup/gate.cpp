#include "dataplane/setup/gate.hpp"

#include "core/log.hpp"
#include "dataplane/crypto/control_cipher.hpp"

namespace sluice::dataplane {
namespace {

// A replay older than this many frames gets in. It then names ids that are gone for good, and changes
// nothing.
constexpr std::size_t salts_remembered = 1 << 12;

constexpr std::size_t max_refusers = 1 << 12;

// One line for each host and direction in this time, and few hosts, since sources can be forged.
constexpr Duration log_period = std::chrono::seconds(10);
constexpr std::size_t lines_per_period = 16;

constexpr std::size_t refusal_frame_size = sizeof(FrameHeader) + sizeof(ChunkHeader) + sizeof(chunk::Refusal);

constexpr const char* remedy = "give every node the same key file (--key-file or SLUICE_KEY_FILE)";
constexpr const char* only_they_have_one = "it uses a key, and this node has none";
constexpr const char* only_we_have_one = "it has no key, and this node uses one";

std::optional<chunk::Refusal> refusal_in(const ControlFrame& frame) {
  Bytes body = frame.body();
  auto view = take_chunk(body);
  chunk::Refusal refusal;
  if (!view || view->kind != ChunkKind::refusal || !take(view->body, refusal)) return std::nullopt;
  return refusal;
}

std::string difference(std::uint32_t ours, std::uint32_t theirs) {
  if (ours == 0) return only_they_have_one;
  if (theirs == 0) return only_we_have_one;
  if (std::max(ours, theirs) - std::min(ours, theirs) <= 1) return "it has a different key";
  return fmt::format("it has key generation {}, and this node has {}", theirs, ours);
}

}  // namespace

bool Gate::admit(ControlFrame& frame, Instant now) {
  const auto header = load<FrameHeader>(frame.bytes.data());
  const bool keyed = outbox_.seals(frame.rail);
  if ((header.flags & frame_flag::sealed) == 0) {
    if (const auto refusal = refusal_in(frame)) {
      on_refusal(frame.remote, *refusal, now);
      return false;
    }
    if (!keyed) return true;
  } else if (keyed && open_control(outbox_.config().keys, frame)) {
    return is_fresh(header.salt());
  }
  refuse(frame, header, now);
  return false;
}

bool Gate::refused_by(NetAddress node, Instant now) const {
  const auto found = last_refusal_.find(AddressKey{node.ip, node.port});
  return found != last_refusal_.end() && now - found->second < grace;
}

bool Gate::is_fresh(const Salt& salt) {
  if (older_salts_.contains(salt.check) || !salts_.insert(salt.check).second) return false;
  if (salts_.size() == salts_remembered) older_salts_ = std::exchange(salts_, {});
  return true;
}

void Gate::refuse(const ControlFrame& frame, const FrameHeader& header, Instant now) {
  if (frame.size < refusal_frame_size) return;
  const Keyring& keys = outbox_.config().keys;
  outbox_.refuse(sender_of(frame), {header.salt(), keys.generation});
  if (!worth_logging(frame.remote.ip, true, now)) return;
  const bool sealed = (header.flags & frame_flag::sealed) != 0;
  const char* reason = sealed ? only_they_have_one : only_we_have_one;
  if (sealed && keys) {
    reason = keys.find(header.epoch()) != nullptr
                 ? "it has a different key"
                 : "it has a different key, or is two or more rotations away";
  }
  log::warn("refused {}: {}; {}", to_string(frame.remote), reason, remedy);
}

void Gate::on_refusal(NetAddress node, const chunk::Refusal& refusal, Instant now) {
  const Keyring& keys = outbox_.config().keys;
  // Only someone who has seen one of our frames can quote its salt.
  if (keys ? !outbox_.made(refusal.salt) : refusal.generation == 0) return;
  if (last_refusal_.size() == max_refusers) last_refusal_.clear();
  last_refusal_[AddressKey{node.ip, node.port}] = now;
  if (!worth_logging(node.ip, false, now)) return;
  log::warn("{} refused this node: {}; {}", to_string(node), difference(keys.generation, refusal.generation),
            remedy);
}

bool Gate::worth_logging(Ipv4 ip, bool refused_here, Instant now) {
  if (now >= logged_until_) {
    logged_.clear();
    logged_until_ = now + log_period;
  }
  return logged_.size() < lines_per_period && logged_.emplace(ip, refused_here).second;
}

}  // namespace sluice::dataplane

#include "tests/fuzz/forger.hpp"

#include "dataplane/crypto/control_cipher.hpp"
#include "dataplane/wire/frame.hpp"

namespace sluice::fuzz {
namespace {

using namespace dataplane;

FrameHeader header_of(const std::string& frame) { return load<FrameHeader>(from_blob(frame).data()); }
bool is_control(const std::string& frame) { return (header_of(frame).flags & frame_flag::control) != 0; }
MutableBytes bytes_in(std::string& frame) { return std::as_writable_bytes(std::span(frame)); }
std::string text_of(const ControlFrame& frame) { return to_blob(Bytes(frame.bytes).first(frame.size)); }

std::string open(const std::string& frame, const Keyring& keys, FrameCipher& cipher) {
  FrameHeader header = header_of(frame);
  if ((header.flags & frame_flag::sealed) == 0) return frame;
  ControlFrame control = control_frame(frame);
  Bytes body = from_blob(frame).subspan(sizeof header);
  expect(is_control(frame) ? open_control(keys, control) : cipher.open(0, header, body), "a frame to open");
  header.flags &= ~frame_flag::sealed;
  return to_blob(std::as_bytes(std::span(&header, 1))) + to_blob(is_control(frame) ? control.body() : body);
}

}  // namespace

Forger::End::End(const Node& node) : state(node.config) {
  const std::uint32_t index = state.connection_to(node.connection.peer).first;
  Connection& connection = state.connections.at(index);
  connection.local_id = node.connection.local_id;
  connection.remote_id = node.connection.remote_id;
  connection.local_challenge = node.connection.local_challenge;
  connection.remote_challenge = node.connection.remote_challenge;
  state.paths.emplace(index, PathId{0}, RailIndex{0});
}

Forger::Forger(const Node& sender, const Node& receiver)
    : keyed_(static_cast<bool>(sender.config.keys)), sender_(sender) {
  End reader(receiver);
  for (const std::string& frame : sender.wire.sent)
    plain_.push_back(open(frame, sender.config.keys, reader.cipher));
}

void Forger::keep_only_control_frames() { std::erase_if(plain_, std::not_fn(is_control)); }

std::string Forger::tampered(Input& input) const {
  std::string frame = plain_[input.next() % plain_.size()];
  for (int changes = input.next() % 4; changes > 0; --changes) tamper(frame, input);
  frame.resize(std::max(frame.size(), sizeof(FrameHeader)));
  return frame;
}

Forger::Frame Forger::seal(std::string plain, Input& input) {
  enum Way : std::uint8_t { rotated = 10, behind, too_far, as_if_unlike, replayed, damaged };
  const int way = input.next() % 16;
  if (keyed_ == (way == as_if_unlike)) {
    add_checksum(bytes_in(plain));
    return {std::move(plain), !keyed_};
  }
  if (way == replayed) --salts_;
  const int rotations = way == rotated ? 1 : way == behind ? -1 : way == too_far ? 2 : 0;
  const Keyring keys = keys_of_generation(first_generation + rotations);
  Frame frame{is_control(plain) ? seal_control(plain, keys) : seal_data(std::move(plain), keys),
              keyed_ && way != too_far && way != damaged};
  if (way == damaged) {
    frame.bytes[input.next<std::uint16_t>() % frame.bytes.size()] ^= static_cast<char>(input.next() | 1U);
    if (is_control(frame.bytes)) add_checksum(bytes_in(frame.bytes));
  }
  return frame;
}

std::string Forger::seal_control(const std::string& plain, const Keyring& keys) {
  ControlFrame frame = control_frame(plain.substr(0, sizeof ControlFrame::bytes - tag_size));
  ++salts_;
  dataplane::seal_control(keys, {salts_, salts_}, frame);
  return text_of(frame);
}

std::string Forger::seal_data(std::string plain, const Keyring& keys) {
  plain.insert(sizeof(FrameHeader), tag_size, '\0');
  std::string sealed = plain;
  Fragment room{bytes_in(sealed).data()};
  sender_.cipher.rekey(keys);
  sender_.cipher.seal(0, {bytes_in(plain).data(), static_cast<std::uint32_t>(plain.size())}, room);
  return sealed;
}

}  // namespace sluice::fuzz

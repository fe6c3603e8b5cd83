#include "dataplane/handshaker.hpp"

#include "core/overloaded.hpp"
#include "dataplane/setup/connector.hpp"
#include "dataplane/setup/name_service.hpp"
#include "dataplane/wire/images.hpp"

namespace sluice::dataplane {

struct Handshaker::Parts {
  Parts(const EngineConfig& config, std::span<hw::Driver* const> rails, std::vector<Decision>& decisions)
      : outbox(config, rails, decisions) {}

  // Whoever passed the frame on has verified its checksum, if it has one.
  void on_frame(ControlFrame frame, Instant now) {
    if (frame.size < sizeof(FrameHeader)) return;
    const auto header = load<FrameHeader>(frame.bytes.data());
    if ((header.flags & frame_flag::control) == 0) return connector.on_stray(frame, header.connection);
    if (!gate.admit(frame, now)) return;
    Bytes body = frame.body();
    auto view = take_chunk(body);
    if (!view) return;
    const auto is = [&](auto& chunk) { return view->kind == chunk.kind && take(view->body, chunk); };
    if (chunk::Lookup lookup; is(lookup)) return names.on_lookup(frame, lookup, view->body);
    if (frame.rail > outbox.local_rail()) return;
    if (chunk::Hello hello; is(hello)) return connector.on_hello(frame, hello, now);
    if (chunk::Reset reset; is(reset)) return connector.on_reset(frame, reset, view->body, now);
    if (chunk::Found found; is(found)) return names.on_found(found, view->body);
  }

  Outbox outbox;
  Gate gate{outbox};
  Connector connector{outbox, gate};
  NameService names{outbox, gate};
};

Handshaker::Handshaker(const EngineConfig& config, std::span<hw::Driver* const> rails)
    : parts_(std::make_unique<Parts>(config, rails, decisions_)) {}

Handshaker::~Handshaker() = default;

void Handshaker::handle(const Question& question, Instant now) {
  Parts& parts = *parts_;
  std::visit(Overloaded{
                 [&](const ControlFrame& frame) { parts.on_frame(frame, now); },
                 [&](const ask::Connect& connect) { parts.connector.handle(connect, now); },
                 [&](const ask::Forget& forget) { parts.connector.handle(forget); },
                 [&](const ask::Lookup& lookup) { parts.names.handle(lookup, now); },
                 [&](const auto& naming) { parts.names.handle(naming); },
             },
             question);
}

void Handshaker::rekey(const Keyring& keys) { parts_->outbox.rekey(keys); }

void Handshaker::expire(Instant now) {
  parts_->connector.expire(now);
  parts_->names.expire(now);
}

HandshakerImage Handshaker::save() const {
  HandshakerImage image;
  parts_->connector.save(image);
  parts_->names.save(image);
  return image;
}

void Handshaker::restore(const HandshakerImage& image, std::size_t engines, Instant now) {
  parts_->connector.restore(image, now);
  parts_->names.restore(image, engines, now);
}

Instant Handshaker::next_deadline() const {
  return std::min(parts_->connector.next_deadline(), parts_->names.next_deadline());
}

}  // namespace sluice::dataplane

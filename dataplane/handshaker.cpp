#include "dataplane/handshaker.hpp"

#include "core/overloaded.hpp"
#include "dataplane/setup/connector.hpp"
#include "dataplane/setup/name_service.hpp"
#include "dataplane/wire/images.hpp"

namespace sluice::dataplane {

struct Handshaker::Parts {
  Parts(const EngineConfig& config, std::span<hw::Driver* const> rails, std::vector<Decision>& decisions)
      : outbox(config, rails, decisions) {}

  // Whoever passed the frame on has verified its checksum.
  void on_frame(const ControlFrame& frame, Instant now) {
    Bytes body = std::span(frame.bytes).first(frame.size);
    FrameHeader header;
    if (!take(body, header)) return;
    if ((header.flags & frame_flag::control) == 0) return connector.on_stray(frame, header.connection);
    auto view = take_chunk(body);
    if (!view) return;
    const auto is = [&](auto& chunk) { return view->kind == chunk.kind && take(view->body, chunk); };
    if (chunk::Lookup lookup; is(lookup)) return names.on_lookup(frame, lookup, view->body);
    if (frame.rail > outbox.local_rail()) return;
    if (chunk::Hello hello; is(hello)) return connector.on_hello(frame, hello, now);
    if (chunk::Reset reset; is(reset)) return connector.on_reset(frame, reset);
    if (chunk::Found found; is(found)) return names.on_found(found, view->body);
  }

  Outbox outbox;
  Connector connector{outbox};
  NameService names{outbox};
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

// The composer's short cut: full frames that each hold the next piece of one push or one stream, and differ
// only in their number, offset and bytes.
#include "dataplane/tx/composer.hpp"
#include "dataplane/tx/striping.hpp"
#include "dataplane/wire/turns.hpp"

namespace sluice::dataplane {
namespace {

// No more than a port's turn at bulk.
constexpr std::uint64_t longest_run = 32 << 10;
static_assert(longest_run / (hw::min_frame_size - sizeof(LoneChunk<chunk::Bulk>)) <= UINT8_MAX);

}  // namespace

void Composer::compose_run(Burst& burst) {
  const bool usual = path_.up() && !path_.probe_due && path_.ack_deadline == never &&
                     !path_.frame_limit.probe_due(now_) && !path_.pacer.between_pauses(now_) &&
                     connection_.signalling.empty() && connection_.lost.empty() &&
                     connection_.lost_bulk.empty();
  if (!usual || connection_.sending.empty() == connection_.pushing.empty()) return;
  if (connection_.sending.empty()) {
    add_bulk_run(burst);
  } else if (leads_ && turns::has_one_sender(state_, connection_)) {
    add_stream_run(burst);
  }
}

void Composer::add_bulk_run(Burst& burst) {
  const std::uint32_t index = turns::next_push(state_, connection_);
  const Push& push = state_.pushes.at(index);
  const Bytes bytes = push.bytes;
  const std::uint64_t written =
      write_run(burst, bulk_header(push, push.sent),
                {.kind = Content::Kind::bulk, .owner = raw(state_.pushes.id_at(index)), .offset = push.sent},
                bytes.size() - push.sent, [bytes](std::uint64_t offset, MutableBytes into) {
                  const Bytes ahead = bytes.subspan(std::min(offset + 2 * into.size(), bytes.size()));
                  prefetch_to_read(ahead.first(std::min(ahead.size(), into.size())));
                  std::memcpy(into.data(), &bytes[offset], into.size());
                });
  if (written != 0) turns::pushed(state_, connection_, static_cast<std::uint32_t>(written));
}

void Composer::add_stream_run(Burst& burst) {
  Activity& activity = turns::next_records(state_, connection_);
  Channel& channel = state_.channels.at(activity.channel);
  const std::uint64_t allowed = std::min(activity.queue.end(), channel.outbound.limit());
  if (channel.sent >= allowed) return;
  channel.sent += write_run(burst, chunk::Stream{channel.remote, channel.sent},
                            {.kind = Content::Kind::stream,
                             .owner = raw(state_.channels.id_at(activity.channel)),
                             .offset = channel.sent},
                            allowed - channel.sent, [&](std::uint64_t offset, MutableBytes into) {
                              activity.queue.read(offset, into);
                            });
}

template <class Chunk, class Read>
std::uint64_t Composer::write_run(Burst& burst, Chunk chunk, Content content, std::uint64_t size, Read read) {
  size = std::min(size, longest_run);
  const std::uint32_t frame_size = full_frame_size();
  content.size = static_cast<std::uint16_t>(frame_size - sizeof(LoneChunk<Chunk>));
  const LoneChunk<Chunk> first{
      next_header(false), {Chunk::kind, static_cast<std::uint16_t>(sizeof chunk + content.size)}, chunk};
  const std::uint32_t limit = Chunk::kind == ChunkKind::bulk ? stripe_limit_ : no_limit;
  // In registers, since every byte that is written could otherwise be a change to them.
  Path& path = path_;
  const Instant now = now_;
  const NetAddress remote = path.remote;
  const std::uint8_t flow = path.source_port.flow();

  Burst run = burst;

  std::uint64_t frames = 0;
  std::uint64_t written = 0;
  // The last piece is left to `compose`, which knows what follows it.
  while (size - written > content.size && !run.room().empty() && path.window.open() &&
         path.window.in_flight() < limit && path.pacer.allows(now)) {
    claim_ahead(run.room(), frame_size);

    path.pacer.sent(frame_size, now);
    const bool ack_now = path.window.sent(frame_size, now);

    Fragment& fragment = run.room().front();
    fragment.size = frame_size;
    fragment.remote = remote;
    fragment.flow = flow;
    auto* const start = new (fragment.data) LoneChunk<Chunk>(first);
    start->header.number = first.header.number + frames;
    start->chunk.offset = first.chunk.offset + written;
    if (ack_now) start->header.flags = first.header.flags | frame_flag::ack_now;
    read(content.offset + written, {fragment.data + sizeof first, content.size});
    run.filled();

    ++frames;
    written += content.size;
  }
  if (frames == 0) return 0;
  burst = run;
  SentChunk& sent = remember(content);
  sent.frame_bytes = static_cast<std::uint16_t>(frame_size);
  sent.more = static_cast<std::uint8_t>(frames - 1);
  path.next_number += frames;
  path.tx_bytes += frames * frame_size;
  return written;
}

}  // namespace sluice::dataplane

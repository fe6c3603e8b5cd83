// Frames from a peer that has a connection and says anything at all.
#include "dataplane/wire/frame.hpp"
#include "tests/fuzz/node.hpp"

using namespace sluice;

namespace {

// Sends frames of each kind, which do not arrive.
void say_everything(fuzz::Node& peer) {
  using namespace ipc::command;
  constexpr ipc::ChannelName across{1};
  constexpr ipc::ChannelName back = ipc::accepted_name(1);
  peer.wire.far_end = nullptr;
  for (const RecordKind kind : {RecordKind::message, RecordKind::put, RecordKind::get, RecordKind::update,
                                RecordKind::bulk_put, RecordKind::bulk_get, RecordKind::release}) {
    std::array<std::byte, sizeof across + 48> record{};
    std::byte* const body = store(store(record.data(), across), RecordHeader{raw(kind), {}, 48});
    store(store(body, rma::record::Request{.key = Key{1}}), rma::record::Bulk{.size = 8});
    peer.command(raw(Kind::records), record);
    peer.run(1);
  }
  peer.command(Transfer{ipc::TransferName{1}, Transfer::Direction::push, back, fuzz::Node::region, 0, 4000,
                        SinkId{1}});
  peer.run(1);
  peer.command(Close{back, Errc::peer_closed});
  peer.run(2);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-naming)
  fuzz::Input input(data, size);
  fuzz::Pair pair;
  fuzz::Node& node = pair.first;
  node.run(1);
  say_everything(pair.second);
  for (std::uint64_t number = 1000; !input.empty(); ++number) {
    std::string text = fuzz::tampered_frame(pair.second.wire, input);
    const MutableBytes frame = std::as_writable_bytes(std::span(text));
    const std::uint8_t choice = input.next();
    if (choice % 4 != 0) store(&frame[offsetof(dataplane::FrameHeader, number)], number);
    dataplane::add_checksum(frame);
    node.wire.arrive(frame.first(choice == 0 ? input.next() % frame.size() : frame.size()),
                     pair.second.wire.info().address);
    node.run(1, std::chrono::microseconds(1U << choice / 12));
  }
  // No peer may bring about a state that cannot be handed over.
  fuzz::Node(0).restore(node.save());
  return 0;
}

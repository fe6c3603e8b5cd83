// Frames from a peer that has a connection and says anything at all, with a key or without.
#include "tests/fuzz/forger.hpp"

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

std::uint64_t bytes_accepted(const fuzz::Node& node) {
  std::uint64_t bytes = 0;
  for (const dataplane::PathReport& path : node.engine.report_paths()) {
    if (path.rail == 0) bytes += path.rx_bytes;
  }
  return bytes;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-naming)
  fuzz::Input input(data, size);
  fuzz::Pair pair(input);
  fuzz::Node& node = pair.first;
  node.run(1);
  say_everything(pair.second);
  fuzz::Forger forger(pair.second, node);
  for (std::uint64_t number = 1000; !input.empty(); ++number) {
    std::string plain = forger.tampered(input);
    const std::uint8_t choice = input.next();
    if (choice % 4 != 0)
      store(reinterpret_cast<std::byte*>(&plain[offsetof(dataplane::FrameHeader, number)]), number);
    auto [frame, authentic] = forger.seal(std::move(plain), input);
    if (choice == 255) frame.resize(input.next() % frame.size());

    const std::uint64_t before = bytes_accepted(node);
    node.wire.arrive(from_blob(frame), pair.second.wire.info().address);
    node.run(1, std::chrono::microseconds(1U << choice / 12));
    fuzz::expect(authentic || !pair.keys || bytes_accepted(node) <= before, "a forged frame to be dropped");
  }
  pair.hand_over();
  return 0;
}

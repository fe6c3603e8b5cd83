#include "matching/state.hpp"

namespace sluice::matching {
namespace {

// How many departed peers still answer with their cause; older handles say unknown_peer.
constexpr std::size_t remembered_peers = 1024;

}  // namespace

void State::end(Operation& operation, Errc error, bool may_have_taken_effect) {
  Status status = operation.status;
  status.error = error;
  status.may_have_taken_effect = may_have_taken_effect;
  end(operation) = status;
}

void State::reply_bytes(Remote& peer, Bytes bytes) {
  if (!peer.out) return;
  Route& route = *peer.out.way->route;
  std::byte* const room = peer.replies.empty() ? route.reserve(peer.out.channel, bytes.size()) : nullptr;
  if (room != nullptr) {
    std::memcpy(room, bytes.data(), bytes.size());
    return route.commit(peer.out.channel, bytes.size());
  }
  std::memcpy(peer.replies.append(bytes.size()), bytes.data(), bytes.size());
  block(peer);
}

void State::retire_if_spent(Remote& peer) {
  if (peer.phase != Remote::Phase::gone || peer.arrivals != 0) return;
  const auto known = peer_by_id.find(peer.id);
  if (known != peer_by_id.end() && known->second == peer.handle) peer_by_id.erase(known);
  retired.push_back(peer.handle);
  if (retired.size() <= remembered_peers) return;
  peers.erase(retired.front());
  retired.pop_front();
}

}  // namespace sluice::matching

#include "gpu/pushes.hpp"

namespace sluice::gpu {

using Verdict = record::GiveBack::Verdict;

PushId Pushes::begin(ChannelId channel, SinkId sink, bool lendable, std::uint64_t offset,
                     const ConstBuffer& bytes, Cookie cookie) {
  const bool whole = offset == 0 && bytes.size() <= passage_.fragment_bytes();
  const PushId id = pushes_.emplace(channel, sink, offset, bytes, cookie, lendable && whole).id;
  wait(id);
  return id;
}

void Pushes::wait(PushId id) {
  const ChannelId channel = pushes_[id].channel;
  outflows_[channel].waiting.push_back(id);
  stir(channel);
}

void Pushes::stir(ChannelId channel) {
  if (hungry_.empty() || hungry_.back() != channel) hungry_.push_back(channel);
  passage_.busy = true;
}

std::size_t Pushes::feed(ChannelId channel) {
  const auto found = outflows_.find(channel);
  if (found == outflows_.end()) return 0;
  Outflow& outflow = found->second;
  std::size_t work = 0;
  for (; !outflow.waiting.empty() && passage_.has_room(outflow.held); ++work) {
    const PushId id = outflow.waiting.front();
    const Push* const push = pushes_.find(id);
    if (push != nullptr && !attempt([&] { cut(id, outflow); })) {
      fail(id);
    } else if (push == nullptr || push->cut == push->bytes.size()) {
      outflow.waiting.pop_front();
    }
  }
  return work;
}

void Pushes::cut(PushId id, Outflow& outflow) {
  Push& push = pushes_[id];
  if (push.context == nullptr) push.context = &Context::of(push.bytes);
  const std::size_t capacity = passage_.fragment_bytes();
  Fragment fragment =
      push.lendable && outflow.reachable ? Fragment::shareable(*push.context, capacity) : Fragment();
  const bool on_device = static_cast<bool>(fragment);
  if (!on_device) fragment = Fragment::pinned(*push.context, capacity);

  const std::size_t size = std::min(push.bytes.size() - push.cut, capacity);
  const auto [loan, piece] = pieces_.emplace(push.channel, push.sink, id, push.offset + push.cut, size,
                                             std::move(fragment), on_device);
  piece.copy.emplace(*push.context, Context::Purpose::sending, piece.fragment.data(),
                     push.bytes.data() + push.cut, size);
  push.cut += size;
  push.pieces.push_back(loan);
  copying_.push_back(loan);
  ++outflow.held;
}

void Pushes::send(LoanId id) {
  Piece& piece = pieces_[id];
  piece.copy.reset();
  if (piece.on_device) {
    const Location& location = piece.fragment.location();
    piece.stage = Piece::Stage::lent;
    passage_.say(piece.channel, record::Lend{id, SinkId{raw(piece.sink) | device_mark},
                                             static_cast<std::uint32_t>(location.offset),
                                             static_cast<std::uint32_t>(piece.size), location.slab.bytes});
  } else {
    piece.stage = Piece::Stage::pushed;
    piece.route_push =
        passage_.route.push(piece.channel, piece.sink, piece.offset, {piece.fragment.data(), piece.size},
                            Cookie{raw(id) | stager_cookie});
  }
}

// The push ends with its last piece.
void Pushes::release(LoanId id) {
  const Piece& piece = pieces_[id];
  if (piece.stage == Piece::Stage::pushed) passage_.route.cancel_push(piece.route_push);
  if (Push* const push = pushes_.find(piece.push)) {
    std::erase(push->pieces, id);
    if (push->pieces.empty() && push->cut == push->bytes.size()) pushes_.erase(piece.push);
  }
  --outflows_.at(piece.channel).held;
  stir(piece.channel);
  pieces_.erase(id);
}

void Pushes::route_pushed(Cookie cookie) {
  const LoanId id{raw(cookie) & ~stager_cookie};
  if (pieces_.find(id) != nullptr) release(id);
}

bool Pushes::on(ChannelId channel, const record::GiveBack& answer) {
  const Piece* const piece = pieces_.find(answer.loan);
  if (piece == nullptr || piece->channel != channel || piece->stage != Piece::Stage::lent) return false;
  if (answer.verdict == Verdict::unreachable) outflows_.at(channel).reachable = false;
  if (answer.verdict == Verdict::used) {
    passage_.say(channel, record::Vouch{SinkId{raw(piece->sink) | device_mark}});
  } else if (Push* const push = pushes_.find(piece->push)) {
    push->lendable = false;
    push->cut = 0;
    wait(piece->push);
  }
  release(answer.loan);
  return true;
}

void Pushes::cancel(PushId id) {
  Push* const push = pushes_.find(id);
  if (push == nullptr) return;
  const std::vector<LoanId> pieces = std::move(push->pieces);
  pushes_.erase(id);
  for (const LoanId piece : pieces) {
    if (pieces_[piece].stage != Piece::Stage::lent) release(piece);
  }
}

void Pushes::fail(PushId id) {
  const ChannelId channel = pushes_[id].channel;
  const Cookie owner = pushes_[id].owner;
  cancel(id);
  passage_.listener.push_failed(channel, owner);
}

void Pushes::forget(ChannelId channel) {
  if (!outflows_.contains(channel)) return;
  pushes_.for_each([&](PushId id, const Push& push) {
    if (push.channel == channel) pushes_.erase(id);
  });
  pieces_.for_each([&](LoanId id, const Piece& piece) {
    if (piece.channel == channel) release(id);
  });
  outflows_.erase(channel);
}

std::size_t Pushes::poll() {
  std::size_t work = 0;
  for (; !copying_.empty(); ++work) {
    const LoanId id = copying_.front();
    Piece* const piece = pieces_.find(id);
    const Copy::State state = piece != nullptr ? piece->copy->poll() : Copy::State::failed;
    if (state == Copy::State::running) break;
    copying_.pop_front();
    if (piece != nullptr) state == Copy::State::done ? send(id) : fail(piece->push);
  }
  while (!hungry_.empty()) {
    const ChannelId channel = hungry_.front();
    hungry_.pop_front();
    work += feed(channel);
  }
  return work;
}

}  // namespace sluice::gpu

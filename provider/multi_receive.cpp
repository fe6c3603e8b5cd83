#include "provider/multi_receive.hpp"

#include <algorithm>

namespace sluice::provider {

void MultiReceive::post(Operation& posted, Buffer space, Peer source, bool single) {
  posted.ticket = {};
  open_.push_back({&posted, space, source, single});
  serve();
}

void MultiReceive::serve() {
  while (!receives_.queue->full() && serve_one()) {
  }
}

bool MultiReceive::serve_one() {
  for (auto buffer = open_.begin(); buffer != open_.end(); ++buffer) {
    const std::optional<Status> next = endpoint_.probe(buffer->source, any_untagged);
    if (!next) {
      if (buffer->source == any_peer) return false;
      continue;
    }
    if (!next->ok()) {
      close(buffer, next->error);
      return true;
    }
    // It may have arrived since an earlier buffer was asked, which then has the better right to it.
    const auto wants_it = [&](const SharedBuffer& earlier) { return earlier.source == next->peer; };
    return place(std::find_if(open_.begin(), buffer, wants_it), *next);
  }
  return false;
}

bool MultiReceive::place(Position buffer, const Status& next) {
  const std::size_t room = buffer->space.size() - buffer->used;
  if (next.size > room && buffer->used != 0) {
    // The next buffer may hold it whole, which is better than cutting it short here.
    close(buffer, Errc::ok);
    return true;
  }

  Operation* part = buffer->single ? buffer->posted : operations_.acquire();
  if (part == nullptr) return false;
  const std::optional<Message> message = endpoint_.claim(next.peer, any_untagged);
  if (!message || !message->status.ok()) {  // its sender died in between
    if (!buffer->single) operations_.release(*part);
    return false;
  }

  if (buffer->single) {
    part->ticket = endpoint_.post_receive(part->as_context(), *message, buffer->space);
    open_.erase(buffer);
    return true;
  }
  part->context = buffer->posted->context;
  part->flags = buffer->posted->flags;
  part->buffer = buffer->space.data() + buffer->used;
  part->capacity = std::min(message->status.size, room);
  part->part_of = &*buffer;
  endpoint_.post_receive(part->as_context(), *message, {part->buffer, part->capacity, buffer->space.kind()});
  ++buffer->arriving;
  buffer->used += part->capacity;
  if (room - part->capacity < std::max<std::size_t>(minimum_room_, 1)) close(buffer, Errc::ok);
  return true;
}

void MultiReceive::arrived(SharedBuffer& buffer) {
  if (--buffer.arriving == 0 && !buffer.open) release(buffer);
}

bool MultiReceive::cancel(const Operation& posted) {
  const auto found = std::find_if(open_.begin(), open_.end(),
                                  [&](const SharedBuffer& buffer) { return buffer.posted == &posted; });
  if (found == open_.end()) return false;
  close(found, Errc::cancelled);
  return true;
}

void MultiReceive::close(Position buffer, Errc ending) {
  buffer->open = false;
  buffer->ending = ending;
  closing_.splice(closing_.end(), open_, buffer);
  if (buffer->arriving == 0) release(*buffer);
}

void MultiReceive::release(SharedBuffer& buffer) {
  Operation& posted = *buffer.posted;
  if (buffer.ending != Errc::ok) {
    receives_.fail({{posted.context, FI_MSG | FI_RECV | (buffer.single ? 0 : FI_MULTI_RECV)}}, buffer.ending);
  } else {
    receives_.queue->push() = {{posted.context, FI_MULTI_RECV}};
  }
  operations_.release(posted);
  closing_.remove_if([&](const SharedBuffer& other) { return &other == &buffer; });
}

}  // namespace sluice::provider

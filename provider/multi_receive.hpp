// FI_MULTI_RECV: buffers that each take many untagged messages. A message's place depends on its length,
// so it is claimed first and received after. Used under the domain's lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>

#include "provider/direction.hpp"
#include "provider/operations.hpp"
#include "sluice/endpoint.hpp"

namespace sluice::provider {

// An ordinary untagged receive that is posted behind such buffers waits in line with them, as one that
// takes a single message.
struct SharedBuffer {
  Operation* posted;  // holds the context, the flags and the list of pieces
  Buffer space;
  Peer source;
  bool single;
  std::size_t used = 0;
  std::size_t arriving = 0;  // messages that have a place in it, and have not completed
  bool open = true;          // to more messages
  Errc ending = Errc::ok;    // why it closed early
};

class MultiReceive {
 public:
  MultiReceive(sluice::Endpoint& endpoint, Operations& operations, const Direction& receives)
      : endpoint_(endpoint), operations_(operations), receives_(receives) {}

  [[nodiscard]] bool waiting() const { return !open_.empty(); }

  void post(Operation& posted, Buffer space, Peer source, bool single);

  // Finds places for the messages that have arrived.
  void serve();

  // Called once a message in `buffer` has been reported. The buffer's release follows its last message,
  // as an entry of its own.
  void arrived(SharedBuffer& buffer);

  // False if `posted` is not one of these.
  bool cancel(const Operation& posted);

  // A buffer is released once it has less room than this.
  [[nodiscard]] std::size_t minimum_room() const { return minimum_room_; }
  void set_minimum_room(std::size_t bytes) { minimum_room_ = bytes; }

 private:
  using Position = std::list<SharedBuffer>::iterator;

  [[nodiscard]] bool serve_one();
  [[nodiscard]] bool place(Position buffer, const Status& next);
  void close(Position buffer, Errc ending);
  void release(SharedBuffer& buffer);

  std::list<SharedBuffer> open_;     // in the order posted
  std::list<SharedBuffer> closing_;  // with messages still arriving
  std::size_t minimum_room_ = 64;
  sluice::Endpoint& endpoint_;
  Operations& operations_;
  const Direction& receives_;
};

}  // namespace sluice::provider

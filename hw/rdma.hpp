// The optional part of a driver: a device that reads and writes a peer's memory. One engine's thread owns it
// all, and nothing here throws. dataplane/rdma has the protocol.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/bytes.hpp"

namespace sluice::hw {

// The driver's word for one end of a pair.
using PairName = std::array<std::byte, 40>;

// How the other end of a pair names the first byte of a registration.
struct RemoteKey {
  std::uint64_t address = 0;
  std::uint64_t key = 0;
};

inline constexpr std::size_t max_note_bytes = 96;
inline constexpr std::size_t max_rdma_alignment = 16;

// How many notes, reads and writes a pair holds that the other end has yet to take.
inline constexpr std::size_t pair_depth = 16;

struct RdmaLimits {
  std::size_t least_bytes = 0;  // less is not worth registering
  std::size_t chunk_bytes = 0;  // the most for one registration, read or write; a multiple of the alignment
  std::size_t alignment = 1;    // of both addresses and the length; a power of two
  bool prefers_writing = false;
};

// Memory that stays registered for all of a device's pairs. Peers reach it only through a Registration.
class Pin {
 public:
  Pin() = default;
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  virtual ~Pin() = default;
};

// Memory that the device may touch for one pair, and for no other. Before it is destroyed, it is revoked
// or the pair is halted.
class Registration {
 public:
  enum class Use { peer_reads, peer_writes, read_into, write_from };

  Registration() = default;
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  virtual ~Registration() = default;

  [[nodiscard]] virtual RemoteKey key() const = 0;

  // Once its read or write is over. True if destroying it now voids its key and frees what it holds. If not,
  // both happen by the `revoked` event that follows, or when the pair is halted.
  [[nodiscard]] virtual bool revoke() { return true; }
};

// One end of a reliable connection, which does what it is given once and in order, or else breaks. Destroying
// it stops all that it does, and must follow `halt` and then the end of its registrations.
class RdmaPair {
 public:
  RdmaPair() = default;
  RdmaPair(const RdmaPair&) = delete;
  RdmaPair& operator=(const RdmaPair&) = delete;
  virtual ~RdmaPair() = default;

  [[nodiscard]] virtual PairName name() const = 0;
  // The name may be any bytes. Both ends connect before either sends.
  [[nodiscard]] virtual bool connect(const PairName& peer) = 0;

  // Once connected. Null if the device refuses that memory. It takes no system call `within` a pin that
  // holds the memory; without one, the memory is registered for this use alone.
  virtual std::unique_ptr<Registration> enrol(Bytes memory, Registration::Use use,
                                              std::shared_ptr<Pin> within) = 0;

  // False means broken. A read or write moves a whole registration, and a note that follows a write arrives
  // after its bytes are in place.
  [[nodiscard]] virtual bool send(Bytes note) = 0;
  [[nodiscard]] virtual bool read(const Registration& into, RemoteKey from) = 0;
  [[nodiscard]] virtual bool write(const Registration& from, RemoteKey into) = 0;

  // From now on it does nothing, for itself or for the other end, and reports nothing.
  virtual void halt() = 0;
};

struct RdmaEvent {
  enum class Kind : std::uint8_t {
    note,
    read,     // the oldest read has placed its bytes
    revoked,  // the oldest Registration::revoke is done
    broken,
  };

  std::uint64_t pair = 0;  // its label
  Kind kind = Kind::broken;
  std::uint8_t size = 0;
  std::array<std::byte, max_note_bytes> note;
};

// It outlives its pairs and pins.
class Rdma {
 public:
  Rdma() = default;
  Rdma(const Rdma&) = delete;
  Rdma& operator=(const Rdma&) = delete;
  virtual ~Rdma() = default;

  [[nodiscard]] virtual const RdmaLimits& limits() const = 0;

  // Null when the device has no more.
  virtual std::unique_ptr<RdmaPair> open_pair(std::uint64_t label) = 0;

  // False while connecting to that end would have to wait for the network. The name may be any bytes.
  [[nodiscard]] virtual bool knows_way_to(const PairName& peer) const = 0;

  // Null if the device refuses that memory, or could not keep a peer to one part of it.
  virtual std::shared_ptr<Pin> pin(Bytes memory) = 0;

  // Whether the last pair or registration that it refused was for want of what pins hold.
  [[nodiscard]] virtual bool short_of_room() const = 0;

  // Good until the next call. While there are pairs, call it at each poll.
  virtual std::span<const RdmaEvent> poll() = 0;

  // Adds the descriptors that turn readable at the next event. False if one is there already.
  [[nodiscard]] virtual bool prepare_sleep(std::vector<int>& descriptors) = 0;
};

}  // namespace sluice::hw

// What travels between two endpoints, whoever carries it: an ordered stream of records, and bulk bytes
// that the sender pushes into a sink which the receiver opened.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/bytes.hpp"
#include "core/locator.hpp"
#include "sluice/status.hpp"

namespace sluice {

// SlotTable ids, given out by the route or engine that they belong to.
enum class ChannelId : std::uint64_t {};
enum class SinkId : std::uint64_t {};
enum class PushId : std::uint64_t {};

// The caller's word for a sink, push or question, handed back when that is done.
enum class Cookie : std::uint64_t {};

// The most that is ever reserved at once: 16 KiB of payload and its header.
inline constexpr std::size_t max_record_size = (16 << 10) + 64;

inline constexpr std::size_t max_name_size = 128;

// Hears from a route, or from the engine. Calls come only from inside `poll` and `tend`, and may call
// back to reserve, commit, and start or stop sinks and pushes, but not to open or close channels.
class ChannelListener {
 public:
  ChannelListener() = default;
  ChannelListener(const ChannelListener&) = delete;
  ChannelListener& operator=(const ChannelListener&) = delete;
  ChannelListener(ChannelListener&&) = delete;
  ChannelListener& operator=(ChannelListener&&) = delete;
  virtual ~ChannelListener() = default;

  // `peer` opened a channel, and proved that it holds this endpoint's address. When two endpoints
  // open at the same moment there are two channels, and each sends on its own.
  virtual void accepted(ChannelId channel, EndpointId peer) = 0;

  // The next bytes of the stream, cut anywhere. Returns how many were taken. An endpoint takes all;
  // the engine holds what a daemon's client has no room for, until Engine::resume.
  virtual std::size_t deliver(ChannelId channel, Bytes bytes) = 0;

  // From the engine only: this many committed bytes were acknowledged, and left its send queue.
  virtual void freed(ChannelId /*channel*/, std::size_t /*bytes*/) {}

  // From the engine only: its id for the sink that a frame names, which may be any bits. A daemon's
  // client names its sinks itself, since it cannot wait for the engine's id.
  virtual SinkId resolve(SinkId named) { return named; }

  // The channel ended, after all that had arrived was delivered. Its id, sinks and pushes are void.
  virtual void closed(ChannelId channel, Errc cause) = 0;

  virtual void filled(Cookie sink) = 0;  // every byte is in place
  virtual void pushed(Cookie push) = 0;  // the buffer is free, and the sender's exit cannot lose it

  // The outcome of `publish` or `lookup`. Only a lookup that succeeds has a locator.
  virtual void answered(Cookie question, Errc error, const Locator& locator) = 0;
};

}  // namespace sluice

// Stands between an endpoint and one route's bulk, and lets sinks and pushes lie in device memory. Those in
// host memory pass straight through, and records never come this way. Used under the endpoint's lock.
#pragma once

#include "core/carrier.hpp"
#include "core/record.hpp"

namespace sluice {

// Marks the cookies of a stager's own sinks and pushes on the route. See rma::origin_cookie.
inline constexpr std::uint64_t stager_cookie = std::uint64_t{1} << 29U;

class Stager : public BulkCarrier {
 public:
  // Called only while the stager is polled, as a ChannelListener is. After a failure the id is void.
  class Listener {
   public:
    virtual void filled(Cookie sink) = 0;
    virtual void sink_failed(Cookie sink) = 0;
    virtual void push_failed(ChannelId channel, Cookie push) = 0;

   protected:
    ~Listener() = default;
  };

  // The route's reports, for cookies that have the mark.
  virtual void route_filled(Cookie sink) = 0;
  virtual void route_pushed(Cookie push) = 0;
  // A record from the peer's stager. False if it breaks the protocol.
  virtual bool hear(ChannelId channel, RecordHeader header, Bytes body) = 0;
  // The channel has ended, or is about to be closed. Stops its sinks and pushes.
  virtual void forget(ChannelId channel) = 0;
};

}  // namespace sluice

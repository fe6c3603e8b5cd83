// Finds the one-sided requests in a stream on its way to a client, so that the daemon can serve those that it
// is able to. The polling thread owns it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/record.hpp"

namespace sluice::node {

class Sieve {
 public:
  Sieve() = default;
  // One that stood where these two say.
  Sieve(std::size_t passing, Bytes partial) : passing_(passing), partial_(partial.begin(), partial.end()) {}
  [[nodiscard]] std::size_t passing() const { return passing_; }
  [[nodiscard]] Bytes partial() const { return partial_; }

  // `claim(header, body)` says whether the daemon wants a request, and `serve` then gets it. All else goes
  // in order to `pass(bytes)`, which takes up to max_record_size whole, or refuses. Returns the bytes taken.
  template <class Claim, class Serve, class Pass>
  std::size_t sift(Bytes bytes, Claim claim, Serve serve, Pass pass) {
    const std::size_t offered = bytes.size();
    while (!bytes.empty()) {
      const std::size_t end = partial_.empty() ? end_of_run(bytes, claim) : 0;
      const bool whole = partial_.empty() && bytes.size() >= sizeof(RecordHeader) &&
                         load<RecordHeader>(bytes.data()).size <= bytes.size();
      if (const std::size_t size = std::min({end, bytes.size(), max_record_size}); size != 0) {
        if (!pass(bytes.first(size))) break;
        if (passing_ != all) passing_ = end - size;
        bytes = bytes.subspan(size);
      } else if (whole) {
        const auto header = load<RecordHeader>(bytes.data());
        serve(header, bytes.first(header.size).subspan(sizeof header));
        bytes = bytes.subspan(header.size);
      } else if (!gather(bytes, claim, serve, pass)) {
        break;
      }
    }
    return offered - bytes.size();
  }

  // From now on everything is the client's to judge.
  void give_up() { passing_ = all; }

 private:
  static constexpr std::size_t all = ~std::size_t{0};

  // Where the records that pass end, which may be beyond `bytes`. It stops at one that is claimed, or that
  // cannot be told yet.
  template <class Claim>
  std::size_t end_of_run(Bytes bytes, Claim& claim) {
    std::size_t end = passing_;
    while (end < max_record_size && end + sizeof(RecordHeader) <= bytes.size()) {
      const auto header = load<RecordHeader>(&bytes[end]);
      if (!header.plausible()) return passing_ = all;
      if (header.is_request() &&
          (end + header.size > bytes.size() ||
           claim(header, bytes.subspan(end + sizeof header, header.size - sizeof header)))) {
        break;
      }
      end += header.size;
    }
    return end;
  }

  // Adds to a header or a request that was cut. Only a request is held back meanwhile. False if `pass`
  // refused, and then nothing is taken.
  template <class Claim, class Serve, class Pass>
  bool gather(Bytes& bytes, Claim& claim, Serve& serve, Pass& pass) {
    const std::size_t had = partial_.size();
    Bytes rest = bytes;
    bool complete = extend(partial_, sizeof(RecordHeader), rest);
    const auto header =
        complete ? load<RecordHeader>(partial_.data()) : RecordHeader{load<std::uint8_t>(partial_.data())};
    const bool request = header.is_request() && header.plausible();
    if (request) complete = extend(partial_, header.size, rest);
    const Bytes gathered = partial_;
    if (request && complete && claim(header, gathered.subspan(sizeof header))) {
      serve(header, gathered.subspan(sizeof header));
    } else if (complete || !header.is_request()) {
      if (!pass(gathered.subspan(header.is_request() ? 0 : had))) {
        partial_.resize(had);
        return false;
      }
      if (complete) passing_ = header.plausible() ? header.size - gathered.size() : all;
    }
    if (complete) partial_ = std::vector<std::byte>();
    bytes = rest;
    return true;
  }

  std::size_t passing_ = 0;         // bytes to come that are known to be the client's
  std::vector<std::byte> partial_;  // the start of a header or a request
};

}  // namespace sluice::node

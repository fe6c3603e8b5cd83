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
  // `claim(header, body)` says whether the daemon wants a request, and `serve` then gets it. All else goes
  // in order to `pass(bytes)`, which takes up to max_record_size whole, or refuses. Returns the bytes taken.
  template <class Claim, class Serve, class Pass>
  std::size_t sift(Bytes bytes, Claim claim, Serve serve, Pass pass) {
    const std::size_t offered = bytes.size();
    while (!bytes.empty()) {
      if (!partial_.empty()) [[unlikely]] {
        if (!resume(bytes, claim, serve, pass)) break;
        continue;
      }
      const std::size_t end = end_of_run(bytes, claim);
      if (const std::size_t size = std::min({end, bytes.size(), max_record_size}); size != 0) {
        if (!pass(bytes.first(size))) break;
        if (passing_ != all) passing_ = end - size;
        bytes = bytes.subspan(size);
      } else if (bytes.size() >= sizeof(RecordHeader) &&
                 load<RecordHeader>(bytes.data()).size <= bytes.size()) {
        const auto header = load<RecordHeader>(bytes.data());
        serve(header, bytes.first(header.size).subspan(sizeof header));
        bytes = bytes.subspan(header.size);
      } else {
        extend(partial_, bytes.size(), bytes);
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

  // Adds to a record that was cut. False if it could not be passed on, and then nothing is taken.
  template <class Claim, class Serve, class Pass>
  bool resume(Bytes& bytes, Claim& claim, Serve& serve, Pass& pass) {
    const std::size_t had = partial_.size();
    Bytes rest = bytes;
    bool decided = extend(partial_, sizeof(RecordHeader), rest);
    const auto header = decided ? load<RecordHeader>(partial_.data()) : RecordHeader{};
    const bool request = header.plausible() && header.is_request();
    if (request) decided = extend(partial_, header.size, rest);
    if (decided) {
      const Bytes body = Bytes(partial_).subspan(sizeof header);
      if (request && claim(header, body)) {
        serve(header, body);
      } else if (pass(Bytes(partial_))) {
        passing_ = header.plausible() ? header.size - partial_.size() : all;
      } else {
        partial_.resize(had);
        return false;
      }
      partial_ = std::vector<std::byte>();
    }
    bytes = rest;
    return true;
  }

  std::size_t passing_ = 0;         // bytes to come that are known to be the client's
  std::vector<std::byte> partial_;  // the start of a header or a request
};

}  // namespace sluice::node

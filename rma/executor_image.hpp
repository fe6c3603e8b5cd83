// What a daemon's executor hands to its successor in a new process.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/image.hpp"
#include "rma/record.hpp"

namespace sluice::rma {

struct ExecutorImage {
  struct Job {
    std::uint64_t id = 0;
    Serial serial = 0;
    bool is_get = false;
    Key key{};
    std::uint64_t offset = 0;
    std::uint64_t unasked = 0;
    std::uint32_t open_sinks = 0;
    bool last = false;
    std::uint32_t reads = 0;
    std::uint32_t writes = 0;
    std::vector<std::uint64_t> handles;

    void serialize(auto& archive) {
      archive(id, serial, is_get, key, offset, unasked, open_sinks, last, reads, writes, handles);
    }
  };

  struct Visitor {
    ChannelId channel{};
    std::vector<Job> jobs;
    std::string answers;
    bool drops_notice = false;
    bool stalled = false;

    void serialize(auto& archive) { archive(channel, jobs, answers, drops_notice, stalled); }
  };

  Generations job_slots;
  std::vector<Visitor> visitors;

  void serialize(auto& archive) { archive(job_slots, visitors); }
};

}  // namespace sluice::rma

#include "rma/executor_image.hpp"

#include "rma/executor.hpp"

namespace sluice::rma {
namespace {

void refill(Backlog& backlog, Bytes records) {
  while (!records.empty()) {
    RecordHeader header;
    Bytes rest = records;
    require_intact(take(rest, header) && header.plausible() && header.size <= records.size());
    copy_bytes(backlog.append(header.size), records.data(), header.size);
    records = records.subspan(header.size);
  }
}

}  // namespace

ExecutorImage Executor::save() const {
  ExecutorImage image{jobs_.generations()};
  for (const auto& [channel, visitor] : visitors_) {
    image.visitors.push_back(
        {channel, {}, to_blob(visitor.answers.unsent()), visitor.drops_notice, visitor.stalled});
    for (const JobId id : visitor.jobs) {
      const Job& job = jobs_[id];
      image.visitors.back().jobs.push_back({raw(id), job.serial, job.verb == Verb::get, job.key, job.offset,
                                            job.unasked, job.open_sinks, job.last, job.reads, job.writes,
                                            job.handles});
    }
  }
  return image;
}

void Executor::restore(const ExecutorImage& image) {
  jobs_.restore(image.job_slots);
  std::size_t unclaimed = jobs_.size();
  for (const ExecutorImage::Visitor& old : image.visitors) {
    require_intact(old.channel != ChannelId{} && !visitors_.contains(old.channel));
    Visitor& visitor = visitors_[old.channel];
    refill(visitor.answers, from_blob(old.answers));
    unsent_ += visitor.answers.size();
    visitor.drops_notice = old.drops_notice;
    if (old.stalled) stall(old.channel);
    for (const ExecutorImage::Job& was : old.jobs) {
      Job* const job = jobs_.find(JobId{was.id});
      const auto region = regions_.find(was.key);
      require_intact(job != nullptr && job->channel == ChannelId{} && region != regions_.end());
      const std::uint64_t start = was.offset - region->second.base;
      require_intact(start <= region->second.size && was.unasked <= region->second.size - start);
      *job = {old.channel,    was.serial, was.is_get ? Verb::get : Verb::put,
              was.key,        was.offset, was.unasked,
              was.open_sinks, was.last,   was.reads,
              was.writes,     was.handles};
      visitor.jobs.push_back(JobId{was.id});
      jobs_by_key_[was.key].push_back(jobs_, index_of(JobId{was.id}));
      --unclaimed;
    }
  }
  require_intact(unclaimed == 0);
}

}  // namespace sluice::rma

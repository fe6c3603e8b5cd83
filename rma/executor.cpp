#include "rma/executor.hpp"

#include <algorithm>
#include <tuple>

namespace sluice::rma {
namespace {

// Twice what an origin that keeps to its window can be owed.
constexpr std::size_t max_unsent_answers = 2 * (window::result_bytes + window::requests * 16);

// Over all channels, so that many peers that read nothing cannot add up to the whole host's memory.
constexpr std::size_t max_unsent_in_all = 256 << 20;

// For one bulk put, where the route's sinks are small.
constexpr std::uint32_t max_open_sinks = 64;

bool take_operands(Bytes body, Step& step) {
  record::Operands operands;
  if (!take(body, operands) || operands.size > max_inline_bytes) return false;
  step.size = operands.size;
  if (step.verb == Verb::get) return true;
  step.op = operands.op;
  step.type = operands.type;
  if (!supported(step.op, step.type) || (step.size & (size_of(step.type) - 1)) != 0) return false;
  const std::size_t source = step.has_source() ? step.size : 0;
  if (body.size() < source + (step.has_compare() ? step.size : 0)) return false;
  step.source = body.first(source);
  step.compare = body.subspan(source);
  return true;
}

}  // namespace

template <class Write>
void Executor::answer(ChannelId channel, std::size_t size, Write write) {
  const auto waiting = stalled_.empty() ? visitors_.end() : visitors_.find(channel);
  if (waiting == visitors_.end() || waiting->second.answers.empty()) [[likely]] {
    if (std::byte* const room = carrier_.reserve(channel, size)) {
      write(room);
      return carrier_.commit(channel, size);
    }
  }
  Backlog& answers = visitors_[channel].answers;
  write(answers.append(size));
  unsent_ += size;
  overflowed_ |= answers.size() > max_unsent_answers || unsent_ > max_unsent_in_all;
  stall(channel);
}

template <class Record>
void Executor::answer(ChannelId channel, const Record& record) {
  answer(channel, record_size<Record>, [&](std::byte* room) { store_record(room, record); });
}

bool Executor::concerns(ChannelId channel, RecordHeader header, Bytes body) const {
  if (header.kind() == RecordKind::notice) {
    const auto visitor = visitors_.find(channel);
    return visitor != visitors_.end() && visitor->second.drops_notice;
  }
  if (header.kind() == RecordKind::release) {
    record::Release release;
    return take(body, release) && find_job(channel, release.serial);
  }
  record::Request request;
  return header.kind() < RecordKind::release && take(body, request) && regions_.contains(Key{request.key});
}

Errc Executor::serve(ChannelId channel, RecordHeader header, Bytes body) {
  overflowed_ = false;
  if (header.kind() < RecordKind::release) [[likely]] {
    const Errc error =
        header.kind() == RecordKind::puts ? serve_puts(channel, body) : serve_step(channel, header, body);
    return overflowed_ ? Errc::limit_exceeded : error;
  }
  if (header.kind() == RecordKind::notice) {
    visitors_[channel].drops_notice = false;
  } else if (record::Release release; header.kind() == RecordKind::release && take(body, release)) {
    if (const std::optional<JobId> job = find_job(channel, release.serial)) {
      end_job(*job, jobs_[*job].verb == Verb::get ? Errc::ok : Errc::cancelled);
    }
  }
  return overflowed_ ? Errc::limit_exceeded : Errc::ok;
}

[[gnu::always_inline]] inline bool Executor::carry_out(ChannelId channel, Serial serial,
                                                       const Exposure& region, Step& step) {
  if (!fetches(step.verb)) {
    if (!perform(region, step)) return false;
    applied(channel, serial);
    return true;
  }
  // A copy from a device may fail, so it is made before there is an answer to leave half written.
  const bool fetched = region.kind != MemoryKind::host;
  if (fetched) [[unlikely]] {
    fetched_.resize(step.size);
    step.result = fetched_;
    if (!perform(region, step)) return false;
  }
  const std::size_t size = record_size<Serial> + step.size;
  answer(channel, size, [&](std::byte* room) {
    room = store(room, RecordHeader{raw(RecordKind::result), {}, static_cast<std::uint16_t>(size)});
    step.result = {store(room, serial), step.size};
    std::ignore = fetched ? copy(step.result, ConstBuffer(fetched_), step.size) : perform(region, step);
  });
  return true;
}

[[gnu::always_inline]] inline Errc Executor::serve_step(ChannelId channel, RecordHeader header, Bytes body) {
  record::Request request;
  Shape shape;
  const bool shaped = (raw(header.lane) & record::flag::shaped) != 0;
  if (!take(body, request) || (shaped && !take(body, shape))) return Errc::protocol_violation;
  Step step{.last = (raw(header.lane) & record::flag::unfinished) == 0,
            .key = request.key,
            .offset = request.offset,
            .shape = shaped ? &shape : nullptr};
  const bool in_bulk = header.kind() >= RecordKind::bulk_put;
  record::Bulk bulk;
  if (header.kind() == RecordKind::put) {
    step.size = body.size();
    step.source = body;
  } else if (in_bulk) {
    if (!take(body, bulk) || bulk.size == 0 || step.strided()) return Errc::protocol_violation;
    step.verb = header.kind() == RecordKind::bulk_put ? Verb::put : Verb::get;
    step.size = bulk.size;
  } else {
    step.verb = static_cast<Verb>(raw(header.kind()) - raw(RecordKind::put));
    if (!take_operands(body, step)) return Errc::protocol_violation;
  }

  const Serial serial = request.serial;
  const auto found = regions_.find(step.key);
  const Errc error = found == regions_.end() ? Errc::wrong_key : check(found->second, step);
  if (error != Errc::ok) [[unlikely]] {
    return refuse(channel, header, serial, error);
  }
  const Exposure& region = found->second;
  if (in_bulk) return begin_job(channel, serial, region, step, bulk.sink);
  if (!carry_out(channel, serial, region, step)) return refuse(channel, header, serial, Errc::device_failure);
  if (region.tally != nullptr && step.last) [[unlikely]] {
    count(channel, serial, step.key, fetches(step.verb) ? 1 : 0, fetches(step.verb) ? 0 : 1);
  }
  return Errc::ok;
}

Errc Executor::serve_puts(ChannelId channel, Bytes body) {
  record::Request request;
  if (!take(body, request)) return Errc::protocol_violation;
  const auto found = regions_.find(Key{request.key});
  for (Serial serial = request.serial; !body.empty(); ++serial) {
    record::Put put;
    if (!take(body, put) || put.size > body.size()) return Errc::protocol_violation;
    const Step step{.offset = request.offset + put.distance, .size = put.size, .source = body};
    body = body.subspan(put.size);
    Errc error = found == regions_.end() ? Errc::wrong_key : check(found->second, step);
    if (error == Errc::ok && !perform(found->second, step)) error = Errc::device_failure;
    if (error != Errc::ok) [[unlikely]] {
      answer(channel, record::Refused{serial, error});
      continue;
    }
    applied(channel, serial);
    if (found->second.tally != nullptr) count(channel, serial, request.key, 0, 1);
  }
  return Errc::ok;
}

// The channel carries on.
[[gnu::noinline]] Errc Executor::refuse(ChannelId channel, RecordHeader request, Serial serial, Errc error) {
  if ((raw(request.lane) & record::flag::notifies) != 0) visitors_[channel].drops_notice = true;
  answer(channel, record::Refused{serial, error});
  return Errc::ok;
}

Errc Executor::begin_job(ChannelId channel, Serial serial, const Exposure& region, const Step& step,
                         SinkId sink) {
  std::vector<JobId>& jobs = visitors_[channel].jobs;
  if (jobs.size() == window::bulk) return Errc::limit_exceeded;
  const auto [id, job] = jobs_.emplace(channel, serial, step.verb, step.key, step.offset);
  jobs.push_back(id);
  jobs_by_key_[job.key].push_back(jobs_, index_of(id));
  job.last = step.last;
  if (step.verb == Verb::get) {
    const ConstBuffer bytes(start_of(region, step), step.size, region.kind);
    job.handles.push_back(raw(bulk_.push(channel, sink, 0, bytes, Cookie{raw(id) | executor_cookie})));
  } else {
    job.unasked = step.size;
    if (!invite(id)) stall(channel);
  }
  return Errc::ok;
}

bool Executor::invite(JobId id) {
  Job& job = jobs_[id];
  const Exposure& region = regions_.at(job.key);
  while (job.unasked != 0 && job.open_sinks < max_open_sinks) {
    const Buffer rest(address_of(region, job.offset), job.unasked, region.kind);
    const Sink sink = bulk_.open_sink(job.channel, rest, Cookie{raw(id) | executor_cookie});
    if (sink.size == 0) break;
    job.handles.push_back(raw(sink.id));
    ++job.open_sinks;
    job.offset += sink.size;
    job.unasked -= sink.size;
    answer(job.channel, record::Invite{job.serial, sink.id, sink.size});
  }
  return job.open_sinks != 0;
}

void Executor::filled(Cookie sink) {
  const JobId id{raw(sink) & ~executor_cookie};
  Job* const job = jobs_.find(id);
  if (job == nullptr) return;
  if (--job->open_sinks == 0 && job->unasked == 0) {
    job->handles.clear();
    end_job(id, Errc::ok);
    acknowledge();
  } else if (!invite(id)) {
    stall(job->channel);
  }
}

void Executor::failed(Cookie sink_or_push) {
  const JobId id{raw(sink_or_push) & ~executor_cookie};
  if (jobs_.find(id) != nullptr) end_job(id, Errc::device_failure);
}

void Executor::stop(const Job& job) {
  for (const std::uint64_t handle : job.handles) {
    job.verb == Verb::get ? bulk_.cancel_push(PushId{handle}) : bulk_.close_sink(SinkId{handle});
  }
}

void Executor::erase_job(JobId id) {
  const auto others = jobs_by_key_.find(jobs_[id].key);
  others->second.erase(jobs_, index_of(id));
  if (others->second.empty()) jobs_by_key_.erase(others);
  jobs_.erase(id);
}

void Executor::end_job(JobId id, Errc error) {
  Job job = std::move(jobs_[id]);
  erase_job(id);
  std::erase(visitors_.at(job.channel).jobs, id);
  stop(job);
  if (error != Errc::ok) {
    answer(job.channel, record::Refused{job.serial, error});
  } else {
    if (job.verb == Verb::put) applied(job.channel, job.serial);
    if (job.last) ++(job.verb == Verb::get ? job.reads : job.writes);
  }
  count(job.channel, job.serial, job.key, job.reads, job.writes);
}

std::optional<Executor::JobId> Executor::find_job(ChannelId channel, Serial serial) const {
  const auto visitor = visitors_.find(channel);
  if (visitor == visitors_.end()) return std::nullopt;
  for (const JobId id : visitor->second.jobs) {
    if (jobs_[id].serial == serial) return id;
  }
  return std::nullopt;
}

// An operation's last step may end before its earlier ones. The count then waits for the transfers that
// could be those.
void Executor::count(ChannelId channel, Serial serial, Key key, std::uint32_t reads, std::uint32_t writes) {
  Tally* const tally = regions_.at(key).tally;
  if (tally == nullptr) return;
  if (const auto visitor = visitors_.find(channel); visitor != visitors_.end()) {
    for (const JobId id : visitor->second.jobs) {
      Job& job = jobs_[id];
      if (job.key != key || static_cast<std::int32_t>(job.serial - serial) > 0) continue;
      job.reads += reads;
      job.writes += writes;
      return;
    }
  }
  // Pairs with the owner's load, after which it reads the region.
  tally->reads.fetch_add(reads, std::memory_order_release);
  tally->writes.fetch_add(writes, std::memory_order_release);
  news_ = true;
}

void Executor::withdraw(Key key) {
  for (auto left = jobs_by_key_.find(key); left != jobs_by_key_.end(); left = jobs_by_key_.find(key))
    end_job(jobs_.id_at(left->second.front()), Errc::region_closed);
}

void Executor::forget(ChannelId channel) {
  const auto visitor = visitors_.find(channel);
  if (visitor == visitors_.end()) return;
  for (const JobId id : visitor->second.jobs) {
    stop(jobs_[id]);
    erase_job(id);
  }
  unsent_ -= visitor->second.answers.size();
  visitors_.erase(visitor);
}

void Executor::applied(ChannelId channel, Serial serial) {
  if (run_.count != 0 && channel == run_channel_ && serial == run_.first + run_.count) [[likely]] {
    ++run_.count;
    return;
  }
  acknowledge();
  run_channel_ = channel;
  run_ = {serial, 1};
}

void Executor::send_run() { answer(run_channel_, std::exchange(run_, {})); }

void Executor::stall(ChannelId channel) {
  if (!std::exchange(visitors_[channel].stalled, true)) stalled_.push_back(channel);
}

std::size_t Executor::retry() {
  std::size_t work = 0;
  std::erase_if(stalled_, [&](ChannelId channel) {
    const auto found = visitors_.find(channel);
    if (found == visitors_.end()) return true;
    Visitor& visitor = found->second;
    unsent_ -= visitor.answers.size();
    work += visitor.answers.send(carrier_, channel) ? 1 : 0;
    unsent_ += visitor.answers.size();
    bool starved = false;
    for (const JobId id : visitor.jobs) {
      if (starved || jobs_[id].unasked == 0 || jobs_[id].open_sinks != 0) continue;
      starved = !invite(id);
      work += starved ? 0 : 1;
    }
    visitor.stalled = starved || !visitor.answers.empty();
    return !visitor.stalled;
  });
  return work;
}

}  // namespace sluice::rma

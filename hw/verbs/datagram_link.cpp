#include "hw/verbs/datagram_link.hpp"

#include "core/error.hpp"
#include "core/locator.hpp"
#include "core/log.hpp"
#include "hw/fabric/rail.hpp"
#include "hw/socket.hpp"
#include "hw/verbs/completions.hpp"
#include "hw/verbs/resolver.hpp"

namespace sluice::hw::verbs {
namespace {

using fabric::Outcome;
using fabric::Slot;

constexpr std::uint32_t send_depth = 256;
constexpr std::uint32_t receive_slots = 512;
constexpr std::uint32_t sends_per_signal = 32;
constexpr std::uint32_t receives_per_post = 32;

// Set in the id of a receive, beside its slot. A send's id is its number. Errors do not say which they were.
constexpr std::uint64_t receive_mark = std::uint64_t{1} << 63U;

struct [[gnu::packed]] Name {
  Location location;
  std::uint32_t queue_pair = 0;
  std::uint32_t queue_key = 0;
};

struct Destination final : fabric::Remote {
  bool ready() override {
    if (!way->done.load(std::memory_order_acquire)) return false;  // pairs with Resolver::resolve
    handle = way->handle.get();
    given_up = given_up || handle == nullptr;
    return true;
  }

  ibv_ah* handle = nullptr;
  Name name;
  std::shared_ptr<Resolver::Way> way;
};

class DatagramLink final : public fabric::Link {
 public:
  DatagramLink(std::shared_ptr<Port> port, std::uint32_t message_bytes,
               const std::optional<Pairs::Settings>& rdma)
      : Link({.kind = std::string(kind_of(port->origin().gid)),
              .send_depth = send_depth,
              .receive_depth = receive_slots * 3 / 4},
             {.message_bytes = message_bytes,
              .prefix_bytes = sizeof(ibv_grh),
              .receive_slots = receive_slots}),
        port_(std::move(port)),
        rdma_(rdma),
        domain_(ibv_alloc_pd(port_->context())) {
    if (!domain_) fail_for_room("a protection domain");
    region_.reset(
        ibv_reg_mr(domain_.get(), pool_.bytes().data(), pool_.bytes().size(), IBV_ACCESS_LOCAL_WRITE));
    if (!region_) fabric::fail_to_pin(port_->name(), pool_, errno_text());
    if (!completions_.open(channel_, send_depth + receive_slots)) fail_for_room("a completion queue");
    create_queue_pair();
    if (const int error = start()) fail_system("start a queue pair on " + port_->name(), error);
    take_name();
  }

  std::unique_ptr<fabric::Remote> connect(Bytes name) override {
    auto destination = std::make_unique<Destination>();
    if (!take(name, destination->name)) return nullptr;
    destination->way = resolver_.find(destination->name.location);
    return destination;
  }

  Outcome send(fabric::Remote& remote, Slot slot, std::uint32_t size) override {
    if (posted_ - reaped_ == send_depth) return Outcome::busy;
    const auto& destination = static_cast<const Destination&>(remote);
    const std::uint64_t number = posted_++;
    Send& entry = sends_[number % send_depth];
    entry.slot = slot;
    entry.piece = {reinterpret_cast<std::uintptr_t>(pool_.outgoing(slot)), size, region_->lkey};
    ibv_send_wr& request = entry.request;
    request.wr_id = number;
    request.next = &sends_[posted_ % send_depth].request;
    request.send_flags = (size <= inline_bytes_ ? IBV_SEND_INLINE : 0) |
                         (posted_ % sends_per_signal == 0 ? IBV_SEND_SIGNALED : 0);
    request.wr.ud = {destination.handle, destination.name.queue_pair, destination.name.queue_key};
    return Outcome::posted;
  }

  // One doorbell for the whole chain.
  void flush() override {
    if (rung_ == posted_) return;
    sends_[(posted_ - 1) % send_depth].request.next = nullptr;
    ibv_send_wr* refused = nullptr;
    if (ibv_post_send(queue_pair_.get(), &sends_[rung_ % send_depth].request, &refused) != 0) broken_ = true;
    rung_ = posted_;
  }

  void poll(fabric::Harvest& harvest) override {
    if (broken_) [[unlikely]] {
      restart(harvest);
    }
    if (spent_.size() >= receives_per_post) post_receives();
    for (const ibv_wc& done : completions_.poll()) {
      const bool good = done.status == IBV_WC_SUCCESS;
      if (!good) [[unlikely]] {
        port_->report("a datagram", done);
        broken_ = true;
      }
      if ((done.wr_id & receive_mark) == 0) {
        while (reaped_ <= done.wr_id) harvest.finished.push_back(sends_[reaped_++ % send_depth].slot);
        harvest.failed_sends += good ? 0 : 1;
        continue;
      }
      const auto slot = static_cast<Slot>(done.wr_id);
      spent_.push_back(slot);
      if (good && done.byte_len >= sizeof(ibv_grh)) {
        std::byte* const message = pool_.incoming(slot);
        harvest.arrived.push_back(
            {{message, done.byte_len - sizeof(ibv_grh)},
             over_ip_ && marks_congestion(traffic_class_in(message - sizeof(ibv_grh), over_ipv4_))});
      }
    }
  }

  fabric::Wait arm() override {
    if (broken_) return {};
    channel_.clear();
    return {.descriptor = channel_.descriptor(), .ready = completions_.arm()};
  }

  void stop() override { queue_pair_.reset(); }
  bool has_link() override { return port_->has_link(); }

  bool take_move() override {
    if (!port_->take_move()) return false;
    take_name();
    // Sends that nothing signals would keep the old handles, and those the old GID's place in the table.
    broken_ = true;
    return true;
  }

  [[nodiscard]] std::shared_ptr<Rdma> open_rdma() const override {
    return rdma_ ? std::make_shared<Pairs>(port_, *rdma_) : nullptr;
  }

 private:
  struct Send {
    ibv_send_wr request{.sg_list = &piece, .num_sge = 1, .opcode = IBV_WR_SEND};
    ibv_sge piece{};
    Slot slot = 0;
  };

  [[noreturn]] void fail_for_room(std::string_view what) const {
    const std::string cause = errno_text();
    fail(Errc::system_failure,
         "{} has no room for {}: {}; see who holds it with `rdma resource`, and raise `ulimit -l`",
         port_->name(), what, cause);
  }

  void take_name() {
    info_.name = fabric::name_from(Name{port_->origin().location(), queue_pair_->qp_num, queue_key_});
  }

  // No query says how much a device sends inline.
  void create_queue_pair() {
    for (const std::uint32_t wanted : {188U, 60U, 0U}) {
      ibv_qp_init_attr shape{.send_cq = completions_.get(),
                             .recv_cq = completions_.get(),
                             .cap = {send_depth, receive_slots, 1, 1, wanted},
                             .qp_type = IBV_QPT_UD};
      queue_pair_.reset(ibv_create_qp(domain_.get(), &shape));
      inline_bytes_ = shape.cap.max_inline_data;
      if (queue_pair_) return;
    }
    fail_for_room("a queue pair");
  }

  // Returns an errno, or zero.
  int start() {
    ibv_qp_attr next{.qp_state = IBV_QPS_INIT, .qkey = queue_key_, .port_num = port_->number()};
    const auto enter = [&](ibv_qp_state state, int fields) {
      next.qp_state = state;
      return ibv_modify_qp(queue_pair_.get(), &next, IBV_QP_STATE | fields);
    };
    if (const int error = enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)) return error;
    spent_.clear();
    for (Slot slot = 0; slot < receive_slots; ++slot) spent_.push_back(slot);
    post_receives();
    if (const int error = enter(IBV_QPS_RTR, 0)) return error;
    return enter(IBV_QPS_RTS, IBV_QP_SQ_PSN);
  }

  // Any error may stop the queue pair. A reset keeps its number, so peers see only some lost frames.
  [[gnu::cold]] void restart(fabric::Harvest& harvest) {
    ibv_qp_attr reset{.qp_state = IBV_QPS_RESET};
    if (const int error = ibv_modify_qp(queue_pair_.get(), &reset, IBV_QP_STATE)) return say_stuck(error);
    while (!completions_.poll().empty()) ++harvest.dropped_arrivals;
    while (reaped_ < posted_) harvest.finished.push_back(sends_[reaped_++ % send_depth].slot);
    broken_ = false;
    if (const int error = start()) say_stuck(error);
  }

  void say_stuck(int error) {
    broken_ = true;
    if (std::exchange(said_stuck_, true)) return;
    log::warn(
        "verbs:{} cannot restart its queue pair ({}), and keeps trying; see `dmesg`, and restart this "
        "process if the device was reset",
        port_->name(), errno_text(error));
  }

  void post_receives() {
    std::array<ibv_recv_wr, receives_per_post> requests;
    std::array<ibv_sge, receives_per_post> pieces;
    const std::uint32_t size = pool_.shape().message_bytes + std::uint32_t{sizeof(ibv_grh)};
    while (spent_.size() >= receives_per_post) {
      for (std::size_t at = 0; at < receives_per_post; ++at) {
        const Slot slot = spent_.back();
        spent_.pop_back();
        pieces[at] = {reinterpret_cast<std::uintptr_t>(pool_.incoming(slot) - sizeof(ibv_grh)), size,
                      region_->lkey};
        requests[at] = {receive_mark | slot, requests.data() + at + 1, &pieces[at], 1};
      }
      requests.back().next = nullptr;
      ibv_recv_wr* refused = nullptr;
      if (ibv_post_recv(queue_pair_.get(), requests.data(), &refused) != 0) broken_ = true;
    }
  }

  std::shared_ptr<Port> port_;
  std::optional<Pairs::Settings> rdma_;
  bool over_ip_ = port_->origin().gid.gid_type == IBV_GID_TYPE_ROCE_V2;
  bool over_ipv4_ = ipv4_of(port_->origin().gid.gid).has_value();
  Domain domain_;
  Resolver resolver_{*port_, domain_.get()};
  Region region_;
  Channel channel_{*port_};
  Completions completions_;
  QueuePair queue_pair_;
  // Keys with the top bit set are for the privileged.
  std::uint32_t queue_key_ = static_cast<std::uint32_t>(random_id()) >> 1U;
  std::uint32_t inline_bytes_ = 0;
  bool broken_ = false;
  bool said_stuck_ = false;
  std::uint64_t posted_ = 0;
  std::uint64_t rung_ = 0;
  std::uint64_t reaped_ = 0;
  std::vector<Slot> spent_;  // received into, and not yet posted again
  std::array<Send, send_depth> sends_;
};

}  // namespace

std::unique_ptr<fabric::Link> open_link(std::shared_ptr<Port> port, std::uint32_t message_bytes,
                                        const std::optional<Pairs::Settings>& rdma) {
  return std::make_unique<DatagramLink>(std::move(port), message_bytes, rdma);
}

}  // namespace sluice::hw::verbs

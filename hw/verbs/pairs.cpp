#include "hw/verbs/pairs.hpp"

#include "core/error.hpp"
#include "core/locator.hpp"
#include "core/log.hpp"

namespace sluice::hw::verbs {
namespace {

constexpr std::size_t max_pairs = 512;

// Twice the promise, since a send's completion may come after the answer to it.
constexpr std::uint32_t send_depth = 2 * pair_depth;
constexpr std::uint32_t receive_depth = pair_depth;

// A request's id is its pair's serial above these bits, and below them a receive's slot or one of these.
constexpr unsigned tag_bits = 8;
constexpr std::uint8_t send_tag = 0xfe;
constexpr std::uint8_t read_tag = 0xff;

constexpr std::uint8_t ack_timeout = 14;      // 67 ms
constexpr std::uint8_t retries = 7;           // the most; when the receiver is not ready, it means for ever
constexpr std::uint8_t not_ready_timer = 12;  // 0.64 ms
constexpr int most_reads = 8;

struct [[gnu::packed]] Name {
  Location location;
  std::uint32_t queue_pair = 0;
  std::uint32_t first_packet = 0;
  std::uint8_t mtu = 0;
  std::uint8_t reads = 0;  // how many it serves at once
};
static_assert(sizeof(Name) <= sizeof(PairName));

struct Pinned final : Registration {
  explicit Pinned(ibv_mr* made) : region(made) {}

  [[nodiscard]] ibv_sge piece() const {
    return {reinterpret_cast<std::uintptr_t>(region->addr), static_cast<std::uint32_t>(region->length),
            region->lkey};
  }
  [[nodiscard]] RemoteKey key() const override { return {piece().addr, region->rkey}; }

  Region region;
};

unsigned access_for(Registration::Use use) {
  switch (use) {
    case Registration::Use::peer_reads:
      return IBV_ACCESS_REMOTE_READ;
    case Registration::Use::peer_writes:
      return IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
    case Registration::Use::read_into:
      return IBV_ACCESS_LOCAL_WRITE;
    case Registration::Use::write_from:
      break;
  }
  return 0;
}

}  // namespace

class Pairs::Pair final : public RdmaPair {
 public:
  Pair(Pairs& owner, std::uint64_t label) : owner_(owner), port_(owner.port_), label_(label) {}
  ~Pair() override { Pair::halt(); }

  bool open() {
    domain_.reset(ibv_alloc_pd(port_.context()));
    if (!domain_) return false;
    region_.reset(ibv_reg_mr(domain_.get(), notes_.data(), sizeof notes_, IBV_ACCESS_LOCAL_WRITE));
    if (!region_) return false;
    ibv_qp_init_attr shape{.send_cq = owner_.completions_.get(),
                           .recv_cq = owner_.completions_.get(),
                           .cap = {send_depth, receive_depth, 1, 1, 0},
                           .qp_type = IBV_QPT_RC,
                           .sq_sig_all = 1};
    queue_pair_.reset(ibv_create_qp(domain_.get(), &shape));
    if (!queue_pair_) return false;
    ibv_qp_attr first{.qp_state = IBV_QPS_INIT,
                      .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
                      .port_num = port_.number()};
    if (!modify(first, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)) return false;
    for (std::uint8_t slot = 0; slot < receive_depth; ++slot) {
      if (!post_receive(slot)) return false;
    }
    own_ = {.location = port_.location(),
            .queue_pair = queue_pair_->qp_num,
            .first_packet = static_cast<std::uint32_t>(random_id() & 0xff'ffffU),
            .mtu = static_cast<std::uint8_t>(port_.mtu()),
            .reads = static_cast<std::uint8_t>(std::min(port_.device().max_qp_rd_atom, most_reads))};
    owner_.live_[serial_] = this;
    return true;
  }

  [[nodiscard]] PairName name() const override {
    PairName name{};
    store(name.data(), own_);
    return name;
  }

  bool connect(const PairName& name) override {
    const auto peer = load<Name>(name.data());
    if (peer.mtu < IBV_MTU_256) return false;
    ibv_qp_attr next{.qp_state = IBV_QPS_RTR,
                     .path_mtu = static_cast<ibv_mtu>(std::min(peer.mtu, own_.mtu)),
                     .rq_psn = peer.first_packet,
                     .sq_psn = own_.first_packet,
                     .dest_qp_num = peer.queue_pair,
                     .ah_attr = port_.way_to(peer.location),
                     .max_rd_atomic = static_cast<std::uint8_t>(
                         std::min<int>(peer.reads, port_.device().max_qp_init_rd_atom)),
                     .max_dest_rd_atomic = own_.reads,
                     .min_rnr_timer = not_ready_timer,
                     .timeout = ack_timeout,
                     .retry_cnt = retries,
                     .rnr_retry = retries};
    if (!modify(next, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)) {
      return false;
    }
    next.qp_state = IBV_QPS_RTS;
    return modify(
        next, IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT);
  }

  std::unique_ptr<Registration> enrol(Bytes memory, Registration::Use use) override {
    ibv_mr* const region =
        ibv_reg_mr(domain_.get(), const_cast<std::byte*>(memory.data()), memory.size(), access_for(use));
    if (region != nullptr) return std::make_unique<Pinned>(region);
    owner_.say_refused("pin memory");
    return nullptr;
  }

  bool send(Bytes note) override {
    if (unfinished_ == send_depth) return false;
    std::byte* const copy = notes_[receive_depth + notes_sent_++ % send_depth].data();
    copy_bytes(copy, note.data(), note.size());
    return post(
        IBV_WR_SEND,
        {reinterpret_cast<std::uintptr_t>(copy), static_cast<std::uint32_t>(note.size()), region_->lkey}, {});
  }

  bool read(const Registration& into, RemoteKey from) override {
    return post(IBV_WR_RDMA_READ, static_cast<const Pinned&>(into).piece(), from);
  }

  bool write(const Registration& from, RemoteKey into) override {
    return post(IBV_WR_RDMA_WRITE, static_cast<const Pinned&>(from).piece(), into);
  }

  void halt() override {
    queue_pair_.reset();
    owner_.live_.erase(serial_);
  }

  void finish(const ibv_wc& done, std::vector<RdmaEvent>& events) {
    const auto tag = static_cast<std::uint8_t>(done.wr_id);
    RdmaEvent event{.pair = label_};
    if (done.status != IBV_WC_SUCCESS) return events.push_back(event);
    if (tag == send_tag || tag == read_tag) {
      --unfinished_;
      if (tag == send_tag) return;
      event.kind = RdmaEvent::Kind::read;
    } else if (done.opcode == IBV_WC_RECV) {
      event.note = notes_[tag];
      event.size = static_cast<std::uint8_t>(done.byte_len);
      if (post_receive(tag)) event.kind = RdmaEvent::Kind::note;
    }
    events.push_back(event);
  }

 private:
  bool modify(ibv_qp_attr& next, int fields) {
    return ibv_modify_qp(queue_pair_.get(), &next, IBV_QP_STATE | fields) == 0;
  }

  bool post_receive(std::uint8_t slot) {
    ibv_sge piece{reinterpret_cast<std::uintptr_t>(notes_[slot].data()), max_note_bytes, region_->lkey};
    ibv_recv_wr request{.wr_id = serial_ << tag_bits | slot, .sg_list = &piece, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    return ibv_post_recv(queue_pair_.get(), &request, &refused) == 0;
  }

  bool post(ibv_wr_opcode opcode, ibv_sge piece, RemoteKey remote) {
    if (unfinished_ == send_depth) return false;
    ++unfinished_;
    ibv_send_wr request{.wr_id = serial_ << tag_bits | (opcode == IBV_WR_RDMA_READ ? read_tag : send_tag),
                        .sg_list = &piece,
                        .num_sge = 1,
                        .opcode = opcode};
    request.wr.rdma = {remote.address, static_cast<std::uint32_t>(remote.key)};
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(queue_pair_.get(), &request, &refused) == 0;
  }

  Pairs& owner_;
  const Port& port_;
  std::uint64_t label_;
  std::uint64_t serial_ = ++owner_.last_serial_;
  Name own_;
  std::uint32_t unfinished_ = 0;
  std::uint32_t notes_sent_ = 0;
  std::array<std::array<std::byte, max_note_bytes>, receive_depth + send_depth> notes_{};
  Domain domain_;
  Region region_;
  QueuePair queue_pair_;
};

std::unique_ptr<RdmaPair> Pairs::open_pair(std::uint64_t label) {
  if (live_.size() == max_pairs) return nullptr;
  if (completions_.get() != nullptr || completions_.open(port_, max_pairs * (send_depth + receive_depth))) {
    auto pair = std::make_unique<Pair>(*this, label);
    if (pair->open()) return pair;
  }
  say_refused("make a queue pair");
  return nullptr;
}

void Pairs::say_refused(std::string_view action) {
  if (std::exchange(said_refused_, true)) return;
  log::warn("verbs:{} could not {} for RDMA ({}), so some bulk is copied through frames; raise `ulimit -l`",
            port_.name(), action, errno_text());
}

std::span<const RdmaEvent> Pairs::poll() {
  events_.clear();
  if (live_.empty()) return {};
  for (const ibv_wc& done : completions_.poll()) {
    const auto found = live_.find(done.wr_id >> tag_bits);
    if (found != live_.end()) found->second->finish(done, events_);
  }
  return events_;
}

}  // namespace sluice::hw::verbs

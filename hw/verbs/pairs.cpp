#include "hw/verbs/pairs.hpp"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/error.hpp"
#include "core/locator.hpp"
#include "core/log.hpp"

namespace sluice::hw::verbs {
namespace {

constexpr std::size_t max_pairs = 512;
constexpr std::size_t pairs_per_group = 32;

// Twice the promise, since a send's completion may come after the answer to it.
constexpr std::uint32_t send_depth = 2 * pair_depth;
constexpr std::uint32_t receive_depth = pair_depth;

// A request's id is its pair's serial above these bits, and below them a receive's slot or one of these.
constexpr unsigned tag_bits = 8;
constexpr std::uint8_t first_revoke_tag = 0x80;  // and the window's number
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

ibv_sge piece_of(Bytes bytes, const ibv_mr& region) {
  return {reinterpret_cast<std::uintptr_t>(bytes.data()), static_cast<std::uint32_t>(bytes.size()),
          region.lkey};
}

// The limit on locked memory is the whole process's, and an engine can unpin only its own. So lasting pins
// leave half of it for pieces, queues and other rails.
std::atomic<std::size_t> lasting_bytes{0};  // relaxed: it guards no data

std::size_t most_lasting_bytes() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  syscall(SYS_capget, &header, sets.data());
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  return (sets[0].effective & 1U << CAP_IPC_LOCK) != 0 ? SIZE_MAX : limit.rlim_cur / 2;
}

struct Pinned final : Pin {
  ~Pinned() override { lasting_bytes.fetch_sub(counted_bytes, std::memory_order_relaxed); }

  Region region;
  std::size_t counted_bytes = 0;
};

// Null, with errno set, if the device refuses.
std::shared_ptr<Pinned> pin_in(ibv_pd* domain, Bytes memory, unsigned access) {
  auto pinned = std::make_shared<Pinned>();
  pinned->region.reset(ibv_reg_mr(domain, const_cast<std::byte*>(memory.data()), memory.size(), access));
  return pinned->region ? pinned : nullptr;
}

struct Window {
  std::shared_ptr<Pinned> onto;  // null while it is free; a region cannot end under a window
  Owned<ibv_mw, ibv_dealloc_mw> handle;
};

constexpr unsigned bindable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;
constexpr unsigned remote_rights = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;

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
  Pair(Pairs& owner, Group& group, std::uint64_t label)
      : owner_(owner), port_(*owner.port_), group_(group), label_(label) {
    ++group_.pairs;
  }
  ~Pair() override {
    Pair::halt();
    --group_.pairs;
  }

  bool open() {
    if (!has_windows()) own_domain_.reset(ibv_alloc_pd(port_.context()));
    if (domain() == nullptr) return false;
    region_.reset(ibv_reg_mr(domain(), notes_.data(), sizeof notes_, IBV_ACCESS_LOCAL_WRITE));
    if (!region_) return false;
    ibv_qp_init_attr shape{.send_cq = group_.completions.get(),
                           .recv_cq = group_.completions.get(),
                           .cap = {send_depth, receive_depth, 1, 1, 0},
                           .qp_type = IBV_QPT_RC};
    queue_pair_.reset(ibv_create_qp(domain(), &shape));
    if (!queue_pair_) return false;
    ibv_qp_attr first{.qp_state = IBV_QPS_INIT, .qp_access_flags = remote_rights, .port_num = port_.number()};
    if (!modify(first, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)) return false;
    for (std::uint8_t slot = 0; slot < receive_depth; ++slot) {
      if (!post_receive(slot)) return false;
    }
    own_ = {.location = port_.origin().location(),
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
                     .ah_attr = port_.origin().way_to(peer.location),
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

  std::unique_ptr<Registration> enrol(Bytes memory, Registration::Use use,
                                      std::shared_ptr<Pin> within) override {
    const unsigned access = access_for(use);
    const bool by_window = has_windows() && (access & remote_rights) != 0;
    auto pinned = std::static_pointer_cast<Pinned>(std::move(within));
    if (!pinned) pinned = pin_in(domain(), memory, by_window ? bindable : access);
    if (!pinned) {
      owner_.note_refusal("pin memory", errno);
      return nullptr;
    }
    auto lease = std::make_unique<Lease>(*this, std::move(pinned), memory);
    return by_window && !bind_window(*lease, access & remote_rights) ? nullptr : std::move(lease);
  }

  bool send(Bytes note) override {
    if (unfinished_ == send_depth) return false;
    std::byte* const copy = notes_[receive_depth + notes_sent_++ % send_depth].data();
    copy_bytes(copy, note.data(), note.size());
    return post(IBV_WR_SEND, piece_of({copy, note.size()}, *region_), {});
  }

  bool read(const Registration& into, RemoteKey from) override {
    return post(IBV_WR_RDMA_READ, static_cast<const Lease&>(into).piece, from);
  }

  bool write(const Registration& from, RemoteKey into) override {
    return post(IBV_WR_RDMA_WRITE, static_cast<const Lease&>(from).piece, into);
  }

  // Soft-RoCE, for one, keeps a queue pair for as long as a window is bound to it.
  void halt() override {
    for (Window& window : windows_) window.handle.reset();
    queue_pair_.reset();
    for (Window& window : windows_) window.onto.reset();
    owner_.live_.erase(serial_);
  }

  void finish(const ibv_wc& done, std::vector<RdmaEvent>& events) {
    const auto tag = static_cast<std::uint8_t>(done.wr_id);
    RdmaEvent event{.pair = label_};
    if (done.status != IBV_WC_SUCCESS) {
      port_.report("RDMA", done);
    } else if (tag >= first_revoke_tag) {
      --unfinished_;
      if (tag == send_tag) return;
      event.kind = tag == read_tag ? RdmaEvent::Kind::read : RdmaEvent::Kind::revoked;
      if (tag != read_tag) windows_[tag - first_revoke_tag].onto.reset();
    } else if (done.opcode == IBV_WC_RECV) {
      event.note = notes_[tag];
      event.size = static_cast<std::uint8_t>(done.byte_len);
      if (post_receive(tag)) event.kind = RdmaEvent::Kind::note;
    }
    events.push_back(event);
  }

 private:
  struct Lease final : Registration {
    Lease(Pair& on, std::shared_ptr<Pinned> within, Bytes bytes)
        : pair(on),
          pinned(std::move(within)),
          piece(piece_of(bytes, *pinned->region)),
          remote_key(pinned->region->rkey) {}

    [[nodiscard]] RemoteKey key() const override { return {piece.addr, remote_key}; }
    bool revoke() override { return window == nullptr || !pair.unbind(*std::exchange(window, nullptr)); }

    Pair& pair;
    std::shared_ptr<Pinned> pinned;
    ibv_sge piece;
    std::uint32_t remote_key;
    Window* window = nullptr;
  };

  [[nodiscard]] bool has_windows() const { return owner_.shared_domain_ != nullptr; }
  [[nodiscard]] ibv_pd* domain() const { return (has_windows() ? owner_.shared_domain_ : own_domain_).get(); }

  // The key may be sent at once, since the device binds the window before it goes on to the next request.
  bool bind_window(Lease& lease, unsigned rights) {
    owner_.short_of_room_ = false;
    auto* const window = std::ranges::find(windows_, nullptr, &Window::onto);
    if (window == windows_.end()) return false;
    if (!window->handle) window->handle.reset(ibv_alloc_mw(domain(), IBV_MW_TYPE_2));
    if (!window->handle) {
      owner_.note_refusal("make a memory window", errno);
      return false;
    }
    lease.remote_key = ibv_inc_rkey(window->handle->rkey);
    ibv_send_wr request{.opcode = IBV_WR_BIND_MW};
    request.bind_mw = {window->handle.get(),
                       lease.remote_key,
                       {lease.pinned->region.get(), lease.piece.addr, lease.piece.length, rights}};
    if (!post(request, send_tag)) return false;
    window->handle->rkey = lease.remote_key;
    window->onto = lease.pinned;
    lease.window = window;
    return true;
  }

  // False if it had to destroy the window instead, which takes effect at once.
  bool unbind(Window& window) {
    ibv_send_wr request{.opcode = IBV_WR_LOCAL_INV};
    request.invalidate_rkey = window.handle->rkey;
    if (post(request, static_cast<std::uint8_t>(first_revoke_tag + (&window - windows_.data())))) return true;
    window.handle.reset();
    window.onto.reset();
    return false;
  }

  bool modify(ibv_qp_attr& next, int fields) {
    const int error = ibv_modify_qp(queue_pair_.get(), &next, IBV_QP_STATE | fields);
    if (error != 0) owner_.note_refusal("connect a queue pair", error);
    return error == 0;
  }

  bool post_receive(std::uint8_t slot) {
    ibv_sge piece = piece_of(notes_[slot], *region_);
    ibv_recv_wr request{.wr_id = serial_ << tag_bits | slot, .sg_list = &piece, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    return ibv_post_recv(queue_pair_.get(), &request, &refused) == 0;
  }

  bool post(ibv_wr_opcode opcode, ibv_sge piece, RemoteKey remote) {
    ibv_send_wr request{.sg_list = &piece, .num_sge = 1, .opcode = opcode};
    request.wr.rdma = {remote.address, static_cast<std::uint32_t>(remote.key)};
    return post(request, opcode == IBV_WR_RDMA_READ ? read_tag : send_tag);
  }

  bool post(ibv_send_wr& request, std::uint8_t tag) {
    request.wr_id = serial_ << tag_bits | tag;
    request.send_flags = IBV_SEND_SIGNALED;
    ibv_send_wr* refused = nullptr;
    if (unfinished_ == send_depth || ibv_post_send(queue_pair_.get(), &request, &refused) != 0) return false;
    ++unfinished_;
    return true;
  }

  Pairs& owner_;
  Port& port_;
  Group& group_;
  std::uint64_t label_;
  std::uint64_t serial_ = ++owner_.last_serial_;
  Name own_;
  std::uint32_t unfinished_ = 0;
  std::uint32_t notes_sent_ = 0;
  std::array<std::array<std::byte, max_note_bytes>, receive_depth + send_depth> notes_{};
  Domain own_domain_;
  Region region_;
  QueuePair queue_pair_;
  std::array<Window, pair_depth> windows_;
};

Pairs::Pairs(std::shared_ptr<Port> port, const Settings& settings)
    : port_(std::move(port)),
      limits_(settings.limits),
      shared_domain_(settings.windows ? ibv_alloc_pd(port_->context()) : nullptr) {
  // The kernel may have windows that the provider's library lacks.
  if (shared_domain_ && !Owned<ibv_mw, ibv_dealloc_mw>(ibv_alloc_mw(shared_domain_.get(), IBV_MW_TYPE_2)))
    shared_domain_.reset();
  events_.reserve(Completions::burst * max_pairs / pairs_per_group);
}

Pairs::Group* Pairs::group_with_room() {
  for (Group& group : groups_) {
    if (group.pairs < pairs_per_group) return &group;
  }
  Group group;
  if (!group.completions.open(channel_, pairs_per_group * (send_depth + receive_depth))) return nullptr;
  return &groups_.emplace_back(std::move(group));
}

std::unique_ptr<RdmaPair> Pairs::open_pair(std::uint64_t label) {
  short_of_room_ = false;
  if (live_.size() == max_pairs) return nullptr;
  Group* const group = group_with_room();
  auto pair = group == nullptr ? nullptr : std::make_unique<Pair>(*this, *group, label);
  if (pair && pair->open()) return pair;
  note_refusal("make a queue pair", errno);
  return nullptr;
}

std::shared_ptr<Pin> Pairs::pin(Bytes memory) {
  if (!shared_domain_ || lasting_bytes.load(std::memory_order_relaxed) + memory.size() > most_lasting_bytes())
    return nullptr;
  const std::shared_ptr<Pinned> pinned = pin_in(shared_domain_.get(), memory, bindable);
  if (!pinned) return nullptr;
  pinned->counted_bytes = memory.size();
  lasting_bytes.fetch_add(memory.size(), std::memory_order_relaxed);
  return pinned;
}

bool Pairs::knows_way_to(const PairName& peer) const {
  return port_->is_quick_to_reach(load<Name>(peer.data()).location);
}

void Pairs::note_refusal(std::string_view action, int error) {
  short_of_room_ = error == ENOMEM || error == EAGAIN || error == EPERM;
  if (std::ranges::find(errors_said_, error) != errors_said_.end()) return;
  errors_said_.push_back(error);
  log::warn("verbs:{} could not {} for RDMA ({}), so some bulk is copied through frames; {}", port_->name(),
            action, errno_text(error),
            short_of_room_    ? "raise `ulimit -l`"
            : error == EFAULT ? "use memory that is writable and not a mapped file"
                              : "see `dmesg` for the device's reason");
}

std::span<const RdmaEvent> Pairs::poll() {
  events_.clear();
  for (Group& group : groups_) {
    for (const ibv_wc& done : group.completions.poll()) {
      const auto found = live_.find(done.wr_id >> tag_bits);
      if (found != live_.end()) found->second->finish(done, events_);
    }
  }
  return events_;
}

bool Pairs::prepare_sleep(std::vector<int>& descriptors) {
  if (groups_.empty()) return true;
  channel_.clear();
  descriptors.push_back(channel_.descriptor());
  return std::ranges::none_of(groups_, [](Group& group) { return group.completions.arm(); });
}

}  // namespace sluice::hw::verbs

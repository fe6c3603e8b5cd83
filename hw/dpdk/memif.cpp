#include "hw/dpdk/memif.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <rte_interrupts.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <mutex>
#include <set>

#include "core/error.hpp"
#include "core/fd.hpp"
#include "hw/dpdk/descriptors.hpp"
#include "hw/rail_spec.hpp"

namespace sluice::hw::dpdk {
namespace {

// Keeps the interrupt thread inside a callback for as long as it has nothing else to do. The gate is open
// only meanwhile, so every other callback runs with it shut.
class Gate {
 public:
  Gate() : bell_(eventfd(1, EFD_NONBLOCK | EFD_CLOEXEC)), source_(rte_intr_instance_alloc(0)) {
    const auto callback = [](void* gate) { static_cast<Gate*>(gate)->park(); };
    if (!bell_ || source_ == nullptr || rte_intr_fd_set(source_, bell_.get()) != 0 ||
        rte_intr_type_set(source_, RTE_INTR_HANDLE_EXT) != 0 ||
        rte_intr_callback_register(source_, callback, this) != 0) {
      fail_system("register with DPDK's interrupt thread");
    }
  }

  std::shared_mutex& mutex() { return mutex_; }

 private:
  void park() {
    if (shut_) shut_.unlock();
    eventfd_t rings = 0;
    eventfd_read(bell_.get(), &rings);
    pollfd events{.fd = epoll_watching(bell_.get()), .events = POLLIN};  // the thread's own, which it remakes
    poll(&events, 1, events.fd < 0 ? 10 : -1);
    eventfd_write(bell_.get(), 1);
    shut_.lock();
  }

  Fd bell_;
  rte_intr_handle* source_;
  std::shared_mutex mutex_;
  std::unique_lock<std::shared_mutex> shut_{mutex_, std::defer_lock};
};

// The names of this process's servers. Several may share one.
std::multiset<std::string>& served() {
  static auto* const names = new std::multiset<std::string>;  // rails may close from static destructors
  return *names;
}

bool listens_at(int socket, const std::string& name) {
  int listening = 0;
  socklen_t size = sizeof listening;
  getsockopt(socket, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size);
  sockaddr_un address{};
  size = sizeof address - 1;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return listening != 0 && name == &address.sun_path[address.sun_path[0] == '\0' ? 1 : 0];
}

}  // namespace

Memif::Memif(const std::string& device) {
  constexpr std::array known{"role", "socket", "socket-abstract", "id", "secret", "mac", "bsize", "rsize"};
  for (const auto& [name, value] : arguments_of(device)) {
    // An argument that DPDK does not know makes it ignore them all, in silence.
    if (std::find(known.begin(), known.end(), name) == known.end()) {
      fail(Errc::invalid_argument, "a memif rail has no argument '{}'; use {}", name, fmt::join(known, ", "));
    }
    if (name == "role") client_ = value != "server" && value != "master";
    if (name == "socket") socket_ = value;
  }
  if (!client_) served().insert(socket_);
}

// A closed server leaves its socket listening, so that the name cannot be used again. The interrupt thread
// still watches the descriptor, which therefore gives way to one that stays quiet.
Memif::~Memif() {
  if (client_) return;
  served().erase(served().find(socket_));
  if (served().contains(socket_)) return;
  for (const int socket : sockets_of(AF_UNIX)) {
    if (listens_at(socket, socket_)) dup3(Fd(eventfd(0, EFD_CLOEXEC)).get(), socket, O_CLOEXEC);
  }
}

std::shared_mutex& Memif::gate() {
  static auto* const gate = new Gate;  // never destroyed, like the thread that uses it
  return gate->mutex();
}

}  // namespace sluice::hw::dpdk

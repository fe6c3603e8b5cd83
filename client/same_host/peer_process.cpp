#include "client/same_host/peer_process.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <filesystem>
#include <memory>
#include <string>

#include "client/same_host/quota.hpp"
#include "core/error.hpp"
#include "core/log.hpp"

namespace sluice::client::same_host {
namespace {

// Relaxed throughout: a count orders nothing.
std::atomic<std::size_t>& pidfds_held() {
  static std::atomic<std::size_t> count{0};
  return count;
}

// /proc may have been mounted for another PID namespace.
bool proc_is_ours() {
  std::array<char, 16> link{};
  return readlink("/proc/self", link.data(), link.size() - 1) > 0 && std::to_string(getpid()) == link.data();
}

bool thread_is_stopped(const std::string& stat_path) {
  const Fd file(open(stat_path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 128> text{};
  if (!file || ::read(file.get(), text.data(), text.size() - 1) <= 0) return false;
  // The state follows the command's name, which may hold any character.
  const std::string_view line(text.data());
  const std::size_t state = line.rfind(')') + 2;
  return state < line.size() && std::string_view("TtZX").find(line[state]) != std::string_view::npos;
}

}  // namespace

PeerProcess::~PeerProcess() {
  if (pidfd_) pidfds_held().fetch_sub(1, std::memory_order_relaxed);
}

void PeerProcess::identify(const Greeting& greeting) {
  greeting_ = greeting;
  pid_ = socket_->peer().value_or(ucred{}).pid;
  access_ = Access::untried;
}

bool PeerProcess::attachable() {
  if (access_ != Access::untried) return access_ == Access::granted;
  if (pid_ == 0 || pid_ != greeting_.pid) {
    deny("it is in another PID namespace");
    return false;
  }
  if (pidfds_held().load(std::memory_order_relaxed) < pidfd_quota()) {
    pidfd_ = Fd(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)));
    if (pidfd_) pidfds_held().fetch_add(1, std::memory_order_relaxed);
  }
  // If the peer still holds its socket after this, the pid was its own all along.
  errno = ESRCH;
  if (holds_cookie() && !gone()) {
    access_ = Access::granted;
  } else {
    deny(errno_text());
  }
  return access_ == Access::granted;
}

bool PeerProcess::holds_cookie() const {
  std::uint64_t found = ~greeting_.cookie;
  const iovec local{&found, sizeof found};
  const iovec remote{std::bit_cast<void*>(greeting_.cookie_address), sizeof found};
  return process_vm_readv(pid_, &local, 1, &remote, 1, 0) > 0 && found == greeting_.cookie;
}

bool PeerProcess::read(const iovec& local, const iovec* remote) {
  return still_the_peer() && copied(process_vm_readv(pid_, &local, 1, remote, 1, 0), local.iov_len);
}

bool PeerProcess::write(const iovec& local, const iovec* remote) {
  return still_the_peer() && copied(process_vm_writev(pid_, &local, 1, remote, 1, 0), local.iov_len);
}

bool PeerProcess::copied(ssize_t result, std::size_t wanted) {
  // Memory that the kernel cannot pin spoils only its own transfer.
  if (result < 0 && errno != EFAULT && errno != ENOMEM) deny(errno_text());
  return result == static_cast<ssize_t>(wanted);
}

void PeerProcess::deny(std::string_view why) {
  access_ = Access::none;
  static std::atomic_flag said;
  if (!said.test_and_set(std::memory_order_relaxed)) {
    log::info("no cross-memory attach to a peer ({}): large messages go through the ring", why);
  }
}

std::string PeerProcess::descriptor_folder() const {
  const pid_t pid = socket_->peer().value_or(ucred{}).pid;
  return pid != 0 && proc_is_ours() ? fmt::format("/proc/{}/fd/", pid) : "";
}

Fd PeerProcess::find_memfd(const std::string& label) const {
  namespace fs = std::filesystem;
  const fs::path wanted = fmt::format("/memfd:{} (deleted)", label);
  std::error_code error;
  for (fs::directory_iterator next(descriptor_folder(), error), end; !error && next != end;
       next.increment(error)) {
    std::error_code closed_since;
    struct stat facts {};
    if (fs::read_symlink(*next, closed_since) == wanted && stat(next->path().c_str(), &facts) == 0)
      return reopen(std::stoi(next->path().filename()), facts.st_ino);
  }
  return {};
}

Fd PeerProcess::reopen(int descriptor, std::uint64_t inode) const {
  const std::string folder = descriptor_folder();
  errno = ESRCH;
  if (folder.empty()) return {};
  // Only named at first, since opening some files has effects.
  const Fd named(open((folder + std::to_string(descriptor)).c_str(), O_PATH | O_CLOEXEC));
  struct stat facts {};
  if (!named || fstat(named.get(), &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_ino != inode || gone())
    return {};
  return Fd(open(fmt::format("/proc/self/fd/{}", named.get()).c_str(), O_RDWR | O_CLOEXEC));
}

bool PeerProcess::gone() const {
  std::array<pollfd, 2> watched{{{socket_->descriptor(), 0, 0}, {pidfd_.get(), POLLIN, 0}}};
  return TEMP_FAILURE_RETRY(poll(watched.data(), watched.size(), 0)) > 0;
}

bool PeerProcess::stopped() const {
  if (pid_ == 0 || !proc_is_ours()) return false;
  const std::string folder = fmt::format("/proc/{}/task/", pid_);
  const std::unique_ptr<DIR, int (*)(DIR*)> threads(opendir(folder.c_str()), closedir);
  if (!threads) return false;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is private
  while (const dirent* thread = readdir(threads.get())) {
    const std::string name(&thread->d_name[0]);
    if (name[0] != '.' && !thread_is_stopped(folder + name + "/stat")) return false;
  }
  return true;
}

}  // namespace sluice::client::same_host

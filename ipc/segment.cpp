#include "ipc/segment.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/error.hpp"

namespace sluice::ipc {
namespace {

constexpr int size_seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
constexpr int write_seals = F_SEAL_WRITE | F_SEAL_FUTURE_WRITE;

bool overcommit_is_strict() {
  static const bool strict = [] {
    const Fd setting(open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC));
    char mode = '0';
    return setting && read(setting.get(), &mode, 1) == 1 && mode == '2';
  }();
  return strict;
}

// Under strict accounting, the first touch of a page that cannot be charged raises SIGBUS.
void charge_pages(int fd, std::size_t size) {
  if (overcommit_is_strict() && TEMP_FAILURE_RETRY(fallocate(fd, 0, 0, static_cast<off_t>(size))) != 0) {
    fail_system("reserve shared memory");
  }
}

}  // namespace

Segment Segment::create(const char* label, std::size_t size) {
  // Growing a file past this limit raises SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
    fail(Errc::limit_exceeded, "cannot make {} bytes of shared memory: raise `ulimit -f`", size);
  }
  Fd fd(memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd) fail_system("create shared memory");
  if (ftruncate(fd.get(), static_cast<off_t>(size)) != 0) fail_system("size shared memory");
  if (fcntl(fd.get(), F_ADD_SEALS, size_seals) != 0) fail_system("seal shared memory");
  Segment segment(fd.get(), size);
  segment.fd_ = std::move(fd);
  return segment;
}

Segment Segment::adopt(const Fd& fd, std::size_t size) {
  // Seals come first: only then is the size final, and the file not one whose server can stall fstat.
  const int seals = fcntl(fd.get(), F_GET_SEALS);
  if (seals < 0 || (seals & size_seals) != size_seals) {
    fail(Errc::protocol_violation, "the shared memory is not a memfd with a sealed size");
  }
  if ((seals & write_seals) != 0 || (fcntl(fd.get(), F_GETFL) & O_ACCMODE) != O_RDWR) {
    fail(Errc::protocol_violation, "the shared memory is not writable");
  }
  // A hole punched in hugepages faults once the pool is empty.
  if (struct statfs system{}; fstatfs(fd.get(), &system) != 0 || system.f_type != TMPFS_MAGIC) {
    fail(Errc::protocol_violation, "the shared memory is not made of ordinary pages");
  }
  struct stat file {};
  if (fstat(fd.get(), &file) != 0 || static_cast<std::size_t>(file.st_size) != size) {
    fail(Errc::protocol_violation, "the shared memory has {} bytes, not {}", file.st_size, size);
  }
  return {fd.get(), size};
}

Segment Segment::keep(Fd&& fd, std::size_t size) {
  Segment segment = adopt(fd, size);
  segment.fd_ = std::move(fd);
  return segment;
}

Segment::Segment(int fd, std::size_t size) : generation_(fork_generation()) {
  charge_pages(fd, size);
  void* const start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (start == MAP_FAILED) fail_system("map shared memory");
  madvise(start, size, MADV_DONTFORK);
  bytes_ = {static_cast<std::byte*>(start), size};
}

Segment::~Segment() {
  // In a forked child, these addresses may hold something else by now.
  if (!bytes_.empty() && generation_ == fork_generation()) munmap(bytes_.data(), bytes_.size());
}

void Segment::swap(Segment& other) noexcept {
  std::swap(bytes_, other.bytes_);
  std::swap(fd_, other.fd_);
  std::swap(generation_, other.generation_);
}

}  // namespace sluice::ipc

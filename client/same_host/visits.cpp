#include "client/same_host/visits.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <thread>

#include "core/error.hpp"

namespace sluice::client::same_host {
namespace {

// A visit lasts microseconds, unless the visitor has lost its core or been stopped.
template <class Visiting>
void wait_while(Visiting visiting) {
  constexpr int yields_before_napping = 100;
  for (int turn = 0; visiting(); ++turn) {
    turn < yields_before_napping ? std::this_thread::yield()
                                 : std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void wait_out(const Link& link, std::optional<std::uint32_t> slot) {
  wait_while([&] { return link.peer_latch.occupied(slot) && !link.process.gone(); });
}

// Visitors take only shared locks, and the owner only looks, so nobody who is stopped can block a visit.
bool set_lock(const Fd& file, short type) {
  const struct flock whole { .l_type = type };
  return fcntl(file.get(), F_OFD_SETLK, &whole) == 0;
}

bool is_locked(int file) {
  struct flock whole {
    .l_type = F_WRLCK
  };
  return fcntl(file, F_OFD_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

}  // namespace

const Exposure* Visits::enter_early(Link& link, Key key) {
  if (!link.early_board && !link.out_of_sight) {
    link.early_file = link.process.find_memfd(Board::label(link.peer));
    try {
      link.early_board = Board::adopt(link.early_file);
    } catch (const Error&) {
      link.out_of_sight = true;
    }
  }
  if (link.out_of_sight || !link.early_board.catalog().find(key)) return nullptr;
  link.out_of_sight = !set_lock(link.early_file, F_RDLCK);
  if (link.out_of_sight) return nullptr;
  locked_ = &link.early_file;
  const Exposure* const region = enter(link, link.early_board.catalog(), key);
  if (region == nullptr) unlock();
  return region;
}

void Visits::unlock() { set_lock(*std::exchange(locked_, nullptr), F_UNLCK); }

void Visits::sweep(Link& link) {
  if (link.peer_board) {
    link.early_board = {};
    link.early_file = {};
  }
  if (const Board& board = link.peer_board ? link.peer_board : link.early_board)
    link.mappings.sweep(board.catalog());
}

void Visits::offer(Key key, const Exposure& region, const Backing& backing) {
  struct stat facts {};
  if (backing.descriptor < 0 || fstat(backing.descriptor, &facts) != 0) return;
  const std::optional<std::uint32_t> slot = board_.catalog().add(
      {key, region.base, region.size, backing.offset, facts.st_ino, backing.descriptor, region.rights});
  if (slot) slot_of_[key] = *slot;
}

void Visits::withdraw(Key key) {
  const auto entry = slot_of_.extract(key);
  if (entry.empty()) return;
  board_.catalog().strike_off(entry.mapped());
  wait_while([&] { return is_locked(board_.descriptor()); });
  links_.for_each([&](ChannelId, const Link& link) {
    if (link.live()) wait_out(link, entry.mapped());
  });
}

void Visits::shut_out(const Link& link) {
  if (!link.live()) return;
  link.peer_latch.bar();
  wait_out(link, std::nullopt);
}

}  // namespace sluice::client::same_host

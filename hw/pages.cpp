#include "hw/pages.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>

#include "core/error.hpp"

namespace sluice::hw {
namespace {

// Shared, so that a fork needs no copy, and touched now: either could otherwise be a SIGBUS later.
MutableBytes map_huge(std::size_t size, int page_bits = 21) {
  const std::size_t page_size = std::size_t{1} << page_bits;
  size = (size + page_size - 1) / page_size * page_size;
  void* const start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS | MAP_HUGETLB | page_bits << MAP_HUGE_SHIFT, -1, 0);
  if (start == MAP_FAILED) return {};
  if (madvise(start, size, MADV_POPULATE_WRITE) == 0) return {static_cast<std::byte*>(start), size};
  munmap(start, size);
  return {};
}

}  // namespace

Pages::Pages(std::size_t size, Kind wanted) {
  if (wanted == Kind::huge) {
    bytes_ = map_huge(size);
    huge_ = !bytes_.empty();
    if (huge_) return;
  }
  void* const start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail_system("map memory for fragments");
  if (wanted == Kind::transparent) madvise(start, size, MADV_HUGEPAGE);
  bytes_ = {static_cast<std::byte*>(start), size};
}

void Pages::populate() const { madvise(bytes_.data(), bytes_.size(), MADV_POPULATE_WRITE); }

Pages::~Pages() { munmap(bytes_.data(), bytes_.size()); }

bool has_hugepages_for(std::size_t size) {
  return std::ranges::any_of(std::array{21, 30}, [&](int page_bits) {
    const MutableBytes trial = map_huge(size, page_bits);
    return !trial.empty() && munmap(trial.data(), trial.size()) == 0;
  });
}

}  // namespace sluice::hw

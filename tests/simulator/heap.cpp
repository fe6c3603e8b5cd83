#include "tests/simulator/heap.hpp"

#include <malloc.h>

#include <cstdlib>
#include <new>

#include "tests/simulator/network.hpp"

namespace {

std::size_t count = 0;
std::size_t bytes = 0;

void* counted(void* memory) {
  if (memory == nullptr) throw std::bad_alloc();
  if (!sluice::test::Network::busy) ++count;
  bytes += malloc_usable_size(memory);
  return memory;
}

}  // namespace

std::size_t sluice::test::allocations() { return count; }
std::size_t sluice::test::heap_bytes() { return bytes; }

void* operator new(std::size_t size) { return counted(std::malloc(size)); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return counted(memalign(static_cast<std::size_t>(alignment), size));
}
void* operator new(std::size_t size, const std::nothrow_t&) noexcept { return operator new(size); }
void operator delete(void* memory) noexcept {
  bytes -= malloc_usable_size(memory);
  std::free(memory);
}
void operator delete(void* memory, std::size_t) noexcept { operator delete(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { operator delete(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { operator delete(memory); }

#include "tests/simulator/heap.hpp"

#include <malloc.h>

#include <cstdlib>

#include "tests/simulator/network.hpp"

namespace {

std::size_t count = 0;
std::size_t bytes = 0;

}  // namespace

std::size_t sluice::test::allocations() { return count; }
std::size_t sluice::test::heap_bytes() { return bytes; }

void* operator new(std::size_t size) {
  void* const memory = std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  if (!sluice::test::Network::busy) ++count;
  bytes += malloc_usable_size(memory);
  return memory;
}
void* operator new(std::size_t size, const std::nothrow_t&) noexcept { return operator new(size); }
void operator delete(void* memory) noexcept {
  bytes -= malloc_usable_size(memory);
  std::free(memory);
}
void operator delete(void* memory, std::size_t) noexcept { operator delete(memory); }

#include "core/bytes.hpp"

namespace sluice {

void copy_pieces(Buffer to, ConstBuffer from, std::size_t size) {
  while (size != 0) {
    const MutableBytes target = to.run_at(0);
    const Bytes source = from.run_at(0);
    const std::size_t step = std::min({size, target.size(), source.size()});
    std::memcpy(target.data(), source.data(), step);
    to.remove_prefix(step);
    from.remove_prefix(step);
    size -= step;
  }
}

}  // namespace sluice

#include "core/bytes.hpp"

namespace sluice {

void copy_pieces(const Buffer& to, const ConstBuffer& from, std::size_t size) {
  for (std::size_t done = 0; done < size;) {
    const MutableBytes target = to.run_at(done);
    const Bytes source = from.run_at(done);
    const std::size_t step = std::min({size - done, target.size(), source.size()});
    std::memcpy(target.data(), source.data(), step);
    done += step;
  }
}

}  // namespace sluice

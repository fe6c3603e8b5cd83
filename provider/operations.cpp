#include "provider/operations.hpp"

#include <algorithm>

#include "provider/provider.hpp"

namespace sluice::provider {

Buffer Operation::keep_pieces(std::span<const iovec> pieces, MemoryKind kind) {
  if (!copies) copies = std::make_unique<Copies>();
  copies->pieces.assign(pieces.begin(), pieces.end());
  return Buffer::from_pieces(copies->pieces, kind);
}

ConstBuffer Operation::keep_bytes(const ConstBuffer& first, const ConstBuffer& second) {
  if (!copies) copies = std::make_unique<Copies>();
  std::vector<std::byte>& bytes = copies->bytes;
  if (first.on_device()) [[unlikely]] {
    bytes.resize(first.size());
    if (const Errc error = copy_memory(bytes, first); error != Errc::ok)
      throw Error(error, std::string(describe(error)));
    return bytes;
  }
  bytes.clear();
  for (const ConstBuffer* part : {&first, &second}) {
    for (std::size_t done = 0; done < part->size();) {
      const std::span<const std::byte> run = part->run_at(done);
      bytes.insert(bytes.end(), run.begin(), run.end());
      done += run.size();
    }
  }
  return bytes;
}

const Operation* Operations::find(const void* context) const {
  const auto found = std::find_if(all_.begin(), all_.end(), [&](const Operation& operation) {
    return (operation.flags & message_caps) != 0 && operation.context == context &&
           operation.part_of == nullptr;
  });
  return found != all_.end() ? &*found : nullptr;
}

Operation* Operations::grow() { return all_.size() < queue_limit ? &all_.emplace_back() : nullptr; }

}  // namespace sluice::provider

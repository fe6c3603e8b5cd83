#include "provider/address_vector.hpp"

#include <algorithm>
#include <cstdio>
#include <span>
#include <string>

namespace sluice::provider {
namespace {

const char* to_text(AddressVector& /*vector*/, const void* address, char* buffer, std::size_t* size) {
  const std::string text =
      Address::from_bytes({static_cast<const std::byte*>(address), Address::size}).to_string();
  std::snprintf(buffer, *size, "%s", text.c_str());
  *size = text.size() + 1;
  return buffer;
}

constexpr fi_ops vector_base_ops = base_ops(call<AddressVector, close_object<AddressVector>>);
constexpr fi_ops_av vector_ops{
    .size = sizeof(fi_ops_av),
    .insert = call<AddressVector, &AddressVector::insert>,
    .insertsvc = call<AddressVector, &AddressVector::insert_text>,
    .insertsym = unsupported,
    .remove = call<AddressVector, &AddressVector::remove>,
    .lookup = call<AddressVector, &AddressVector::look_up>,
    .straddr = call<AddressVector, to_text>,
    .av_set = unsupported,
};

}  // namespace

bool copy_address(const Address& address, void* buffer, std::size_t& size) {
  const std::size_t room = std::exchange(size, Address::size);
  std::copy_n(address.bytes().begin(), std::min(room, Address::size), static_cast<std::byte*>(buffer));
  return room >= Address::size;
}

int AddressVector::open(Domain& domain, fi_av_attr* attributes, fid_av** handle, void* context) {
  if (attributes == nullptr || attributes->type > FI_AV_TABLE) return -FI_EINVAL;
  // Neither shared between processes nor asynchronous.
  if (attributes->name != nullptr || (attributes->flags & ~FI_SYMMETRIC) != 0) return -FI_ENOSYS;
  if (attributes->type == FI_AV_UNSPEC) attributes->type = FI_AV_TABLE;
  return open_object<AddressVector>(handle, domain, context);
}

AddressVector::AddressVector(Domain& domain, void* context)
    : DomainObject(domain, FI_CLASS_AV, vector_base_ops, context) {
  ops = table(vector_ops);
}

int AddressVector::insert(const void* addresses, std::size_t count, fi_addr_t* indices, std::uint64_t flags,
                          void* context) {
  if ((flags & ~(FI_MORE | FI_SYNC_ERR)) != 0) return -FI_EBADFLAGS;
  if (addresses == nullptr && count != 0) return -FI_EINVAL;
  auto* errors = (flags & FI_SYNC_ERR) != 0 ? static_cast<int*>(context) : nullptr;
  const auto* bytes = static_cast<const std::byte*>(addresses);
  int inserted = 0;
  for (std::size_t i = 0; i < count; ++i) {
    fi_addr_t index = FI_ADDR_NOTAVAIL;
    int error = 0;
    try {
      index = add(Address::from_bytes({bytes + i * Address::size, Address::size}));
      ++inserted;
    } catch (const Error& failure) {
      error = -report(failure);
    }
    if (indices != nullptr) indices[i] = index;
    if (errors != nullptr) errors[i] = error;
  }
  return inserted;
}

int AddressVector::insert_text(const char* node, const char* service, fi_addr_t* index, std::uint64_t flags,
                               void* context) {
  if (node == nullptr || service != nullptr) return -FI_EINVAL;
  return insert(Address::parse(node).bytes().data(), 1, index, flags, context);
}

// The peer is not disconnected: libfabric lets a stranger go on sending to us.
int AddressVector::remove(fi_addr_t* indices, std::size_t count, std::uint64_t flags) {
  if (flags != 0) return -FI_EBADFLAGS;
  int result = 0;
  for (const fi_addr_t index : std::span(indices, count)) {
    if (holds(index)) {
      drop(index);
    } else {
      result = -FI_EINVAL;
    }
  }
  return result;
}

int AddressVector::look_up(fi_addr_t index, void* address, std::size_t* size) {
  if (!holds(index)) return -FI_EINVAL;
  copy_address(*addresses_[index], address, *size);
  return 0;
}

fi_addr_t AddressVector::add(const Address& address) {
  const fi_addr_t index = vacant_.empty() ? addresses_.size() : vacant_.extract(vacant_.begin()).value();
  if (index == addresses_.size()) addresses_.emplace_back();
  addresses_[index] = address;
  try {
    for (PeerTable* peers : tables_) peers->learn(index, address);
  } catch (...) {
    drop(index);
    throw;
  }
  return index;
}

void AddressVector::drop(fi_addr_t index) {
  for (PeerTable* peers : tables_) peers->forget(index);
  addresses_[index].reset();
  vacant_.insert(index);
}

PeerTable::PeerTable(AddressVector& addresses, sluice::Endpoint& endpoint, bool names_sources)
    : names_sources_(names_sources), addresses_(addresses), hold_(addresses.users()), endpoint_(endpoint) {
  for (fi_addr_t index = 0; index < addresses.addresses_.size(); ++index) {
    if (addresses.holds(index)) learn(index, *addresses.addresses_[index]);
  }
  addresses.tables_.push_back(this);
}

PeerTable::~PeerTable() { std::erase(addresses_.tables_, this); }

fi_addr_t PeerTable::search(Peer peer) const {
  const auto found = indices_.find(peer);
  return found != indices_.end() ? found->second : FI_ADDR_NOTAVAIL;
}

void PeerTable::learn(fi_addr_t index, const Address& address) {
  if (index >= peers_.size()) peers_.resize(index + 1, any_peer);
  peers_[index] = endpoint_.connect(address);
  if (names_sources_) indices_.emplace(peers_[index], index);
}

void PeerTable::forget(fi_addr_t index) {
  if (index >= peers_.size()) return;
  const auto [first, last] = indices_.equal_range(std::exchange(peers_[index], any_peer));
  const auto found = std::find_if(first, last, [&](const auto& entry) { return entry.second == index; });
  if (found != last) indices_.erase(found);
}

}  // namespace sluice::provider

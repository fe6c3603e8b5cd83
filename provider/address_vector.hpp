// An address vector. In both of its types an fi_addr_t is an index, so that an endpoint finds the peer
// with one load. Used under the domain's lock.
#pragma once

#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "provider/domain.hpp"
#include "sluice/endpoint.hpp"

namespace sluice::provider {

class PeerTable;

class AddressVector : public DomainObject<fid_av> {
 public:
  static int open(Domain& domain, fi_av_attr* attributes, fid_av** handle, void* context);

  AddressVector(Domain& domain, void* context);

  int insert(const void* addresses, std::size_t count, fi_addr_t* indices, std::uint64_t flags,
             void* context);
  int insert_text(const char* node, const char* service, fi_addr_t* index, std::uint64_t flags,
                  void* context);
  int remove(fi_addr_t* indices, std::size_t count, std::uint64_t flags);
  int look_up(fi_addr_t index, void* address, std::size_t* size);

 private:
  friend class PeerTable;

  [[nodiscard]] bool holds(fi_addr_t index) const { return index < addresses_.size() && addresses_[index]; }
  fi_addr_t add(const Address& address);
  void drop(fi_addr_t index);

  std::vector<std::optional<Address>> addresses_;
  std::set<fi_addr_t> vacant_;  // a table must reuse its lowest free index
  std::vector<PeerTable*> tables_;
};

// One endpoint's peers, kept in step with the address vector that it is bound to.
class PeerTable {
 public:
  PeerTable(AddressVector& addresses, sluice::Endpoint& endpoint, bool names_sources);
  PeerTable(const PeerTable&) = delete;
  PeerTable& operator=(const PeerTable&) = delete;
  ~PeerTable();

  // any_peer if there is none.
  [[nodiscard]] Peer at(fi_addr_t index) const { return index < peers_.size() ? peers_[index] : any_peer; }

  // For FI_SOURCE. FI_ADDR_NOTAVAIL for a stranger, and at once on an endpoint without that capability.
  [[nodiscard]] fi_addr_t index_of(Peer peer) const {
    return names_sources_ ? search(peer) : FI_ADDR_NOTAVAIL;
  }

 private:
  friend class AddressVector;

  [[nodiscard]] fi_addr_t search(Peer peer) const;
  void learn(fi_addr_t index, const Address& address);
  void forget(fi_addr_t index);

  std::vector<Peer> peers_;
  bool names_sources_;
  std::unordered_multimap<Peer, fi_addr_t> indices_;
  AddressVector& addresses_;
  Users::Hold hold_;
  sluice::Endpoint& endpoint_;
};

// Copies as much of the address as fits, and sets `size` to the whole. False if it did not all fit.
bool copy_address(const Address& address, void* buffer, std::size_t& size);

}  // namespace sluice::provider

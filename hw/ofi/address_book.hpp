// An endpoint's address vector, and the event queue that reports on both. The driver's thread owns it.
//
// Providers disagree on whether a name that is inserted twice must be removed twice, so each is inserted
// once.
#pragma once

#include <rdma/fi_domain.h>

#include <map>
#include <string>
#include <vector>

#include "hw/fabric/link.hpp"
#include "hw/ofi/handle.hpp"

namespace sluice::hw::ofi {

class AddressBook {
  struct Entry {
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    std::size_t users = 0;
    bool inserting = false;  // the provider has yet to write the address
  };
  using Entries = std::map<std::vector<std::byte>, Entry>;

 public:
  struct Destination final : fabric::Remote {
    Destination(AddressBook& owner, Entries::iterator found) : book(owner), entry(found) {
      ++entry->second.users;
    }
    ~Destination() override;

    bool ready() override;
    [[nodiscard]] fi_addr_t address() const { return entry->second.address; }

    AddressBook& book;
    Entries::iterator entry;
  };

  AddressBook() = default;
  AddressBook(const AddressBook&) = delete;
  AddressBook& operator=(const AddressBook&) = delete;
  ~AddressBook();

  // Returns libfabric's result.
  int open(fid_fabric* fabric, fid_domain* domain, const fi_info& offer);
  [[nodiscard]] fid_av* vector() const { return vector_.get(); }
  // Null unless the provider is one that needs it.
  [[nodiscard]] fid_eq* events() const { return events_.get(); }

  std::unique_ptr<Destination> find_or_insert(Bytes name);
  void read_events();

 private:
  void erase_if_unused(Entries::iterator entry);

  std::string rail_;
  std::unique_ptr<Entries> entries_ = std::make_unique<Entries>();
  std::vector<Entries::iterator> inserting_;
  Handle<fid_eq> events_;
  Handle<fid_av> vector_;
  bool inserts_by_event_ = false;
  bool said_error_ = false;
};

}  // namespace sluice::hw::ofi

#include "hw/ofi/address_book.hpp"

#include <rdma/fi_errno.h>

#include "core/log.hpp"
#include "hw/ofi/offers.hpp"

namespace sluice::hw::ofi {

AddressBook::Destination::~Destination() {
  --entry->second.users;
  book.erase_if_unused(entry);
}

bool AddressBook::Destination::ready() {
  if (entry->second.inserting) book.read_events();
  if (entry->second.inserting) return false;
  given_up = given_up || address() == FI_ADDR_NOTAVAIL;
  return true;
}

// usnic puts off closing the vector until its inserts end, and writes their addresses meanwhile.
AddressBook::~AddressBook() {
  read_events();
  if (!inserting_.empty()) std::ignore = entries_.release();
}

int AddressBook::open(fid_fabric* fabric, fid_domain* domain, const fi_info& offer) {
  rail_ = fmt::format("ofi:{}/{}", core_provider(offer), offer.domain_attr->name);
  // Otherwise usnic's insert waits up to ten seconds for ARP.
  inserts_by_event_ = offer.ep_attr->protocol == FI_PROTO_UDP && core_provider(offer) != "udp";
  // With no queue for an endpoint's errors, efa aborts at the first.
  if (inserts_by_event_ || is_reliable_device(offer)) {
    fi_eq_attr shape{.wait_obj = FI_WAIT_NONE};
    fid_eq* queue = nullptr;
    const int result = fi_eq_open(fabric, &shape, &queue, nullptr);
    if (result == 0) events_.reset(queue);
    if (result != 0 && inserts_by_event_) return result;
  }
  fi_av_attr shape{.type = offer.domain_attr->av_type, .flags = inserts_by_event_ ? FI_EVENT : 0};
  fid_av* vector = nullptr;
  if (const int result = fi_av_open(domain, &shape, &vector, nullptr)) return result;
  vector_.reset(vector);
  return inserts_by_event_ ? fi_av_bind(vector, &events_->fid, 0) : 0;
}

std::unique_ptr<AddressBook::Destination> AddressBook::find_or_insert(Bytes name) {
  std::vector<std::byte> padded(name.begin(), name.end());
  padded.resize(2 * fabric::max_name_bytes);  // the provider reads as much as its format has, or to a zero
  const auto [entry, added] = entries_->try_emplace(std::move(padded));
  if (added) {
    Entry& fresh = entry->second;
    const int result = fi_av_insert(vector(), entry->first.data(), 1, &fresh.address, 0,
                                    inserts_by_event_ ? &fresh : nullptr);
    if (result != (inserts_by_event_ ? 0 : 1)) {
      entries_->erase(entry);
      return nullptr;
    }
    fresh.inserting = inserts_by_event_;
    if (fresh.inserting) inserting_.push_back(entry);
  }
  return std::make_unique<Destination>(*this, entry);
}

void AddressBook::erase_if_unused(Entries::iterator entry) {
  if (entry->second.users != 0 || entry->second.inserting) return;
  if (entry->second.address != FI_ADDR_NOTAVAIL) fi_av_remove(vector(), &entry->second.address, 1, 0);
  entries_->erase(entry);
}

// An insert that fails has an error first, and then ends like any other.
void AddressBook::read_events() {
  while (events_) {
    std::uint32_t kind = 0;
    fi_eq_entry event{};
    const ssize_t result = fi_eq_read(events(), &kind, &event, sizeof event, 0);
    if (result == -FI_EAVAIL) {
      fi_eq_err_entry error{};
      if (fi_eq_readerr(events(), &error, 0) <= 0) return;
      if (error.fid == &vector_->fid || std::exchange(said_error_, true)) continue;
      log::warn("{} reports an error, and goes on: {}; FI_LOG_LEVEL=warn gives the provider's reason", rail_,
                fi_strerror(std::abs(error.err)));
      continue;
    }
    if (result <= 0) return;
    const auto ended =
        std::ranges::find(inserting_, event.context, [](auto entry) -> void* { return &entry->second; });
    if (kind != FI_AV_COMPLETE || ended == inserting_.end()) continue;
    const auto entry = *ended;
    inserting_.erase(ended);
    entry->second.inserting = false;
    if (event.data == 0) entry->second.address = FI_ADDR_NOTAVAIL;
    erase_if_unused(entry);
  }
}

}  // namespace sluice::hw::ofi

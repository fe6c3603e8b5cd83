// A hash table of counts, spread over several processes, any of which updates any entry without its owner's
// help. Start `hash_table 7733 3` on one host, and `hash_table 7733 3 HOST` twice more, anywhere.
#include <iostream>
#include <sluice/sluice.hpp>
#include <sluice/window.hpp>
#include <vector>

namespace {

using sluice::bytes_of;
using sluice::Number;
using sluice::Op;

sluice::Status check(const sluice::Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(describe(status.error)));
  return status;
}

// Open addressing over all the members' memory. Key 0 marks an empty entry.
class Table {
 public:
  explicit Table(sluice::Window& window) : window_(window) {}

  static constexpr std::uint64_t entries_each = 1024;
  static constexpr std::uint64_t entry_size = 16;  // a key, then its count

  void add(std::uint64_t key, std::uint64_t amount) {
    const std::optional<sluice::Place> count = search(key, key);
    if (!count) throw std::runtime_error("the table is full");
    window_.accumulate(*count, {Op::add, Number::u64, bytes_of(amount)});
  }

  std::uint64_t count(std::uint64_t key) {
    std::uint64_t value = 0;
    if (const std::optional<sluice::Place> count = search(key, empty)) {
      window_.get(*count, bytes_of(value));
      check(window_.flush(count->rank));
    }
    return value;
  }

 private:
  static constexpr std::uint64_t empty = 0;

  // Where the key's count is. The first empty entry on the way gets `newcomer`, atomically, so two processes
  // that insert one key agree on its place.
  std::optional<sluice::Place> search(std::uint64_t key, std::uint64_t newcomer) {
    const std::uint64_t entries = entries_each * window_.members();
    const std::uint64_t home = key * 0x9e37'79b9'7f4a'7c15 >> 32;
    for (std::uint64_t probe = 0; probe < entries; ++probe) {
      const std::uint64_t entry = (home + probe) % entries;
      sluice::Place place{static_cast<sluice::Rank>(entry / entries_each), entry % entries_each * entry_size};
      std::uint64_t found = 0;
      window_.accumulate(
          place, {Op::compare_swap, Number::u64, bytes_of(newcomer), bytes_of(empty), bytes_of(found)});
      check(window_.flush(place.rank));
      place.offset += sizeof key;
      if ((found == empty ? newcomer : found) == key) return place;
      if (found == empty) break;
    }
    return std::nullopt;
  }

  sluice::Window& window_;
};

// The first process collects the others' addresses, and sends everyone the list.
std::vector<sluice::Peer> meet(sluice::Endpoint& endpoint, std::size_t size, const std::string& first) {
  constexpr sluice::Tag tag{1};
  std::vector<sluice::Address> addresses(size, endpoint.address());
  std::vector<sluice::Peer> group;
  if (first.empty()) {
    endpoint.publish("table");
    for (std::size_t rank = 1; rank < size; ++rank) {
      check(endpoint.receive(sluice::any_peer, tag, bytes_of(addresses[rank])).wait());
    }
  } else {
    const sluice::Peer collector = endpoint.resolve(first + "/table");
    check(endpoint.send(collector, tag, bytes_of(addresses[0])).wait());
    if (endpoint.receive(collector, tag, addresses).wait().size != size * sizeof(sluice::Address)) {
      throw std::runtime_error("got no list of that many processes; give them all the same number");
    }
  }
  group.reserve(size);
  for (const sluice::Address& address : addresses) group.push_back(endpoint.connect(address));
  for (std::size_t rank = 1; rank < size && first.empty(); ++rank)
    check(endpoint.send(group[rank], tag, addresses).wait());
  return group;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("usage: hash_table PORT PROCESSES [HOST]");
  const std::string first = argc > 3 ? std::string(argv[3]) + ':' + argv[1] : "";
  sluice::Endpoint endpoint({.port = static_cast<std::uint16_t>(first.empty() ? std::stoi(argv[1]) : 0)});
  const std::vector<sluice::Peer> group = meet(endpoint, std::max(std::stoi(argv[2]), 1), first);
  auto window = sluice::Window::allocate(endpoint, group, Table::entries_each * Table::entry_size);
  Table table(window);

  // Everyone adds to the same keys at once.
  constexpr std::uint64_t keys = 300;
  check(window.fence());
  for (std::uint64_t number = 1; number <= keys; ++number) table.add(number * number, number);
  check(window.fence());

  std::uint64_t total = 0;
  for (std::uint64_t number = 1; number <= keys; ++number) {
    const std::uint64_t count = table.count(number * number);
    if (count != number * group.size()) throw std::runtime_error("an update was lost");
    total += count;
  }
  if (table.count(2) != 0) throw std::runtime_error("found a key that nobody added");
  check(window.close());
  std::cout << keys << " keys, whose counts add up to " << total << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

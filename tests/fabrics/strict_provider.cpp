// A libfabric provider, "strict", that stands in for those whose hardware is not to be had. Each of its
// domains demands what one real provider may, uses every liberty that this gives it, and aborts on a broken
// rule. It carries messages over UDP on loopback.
#include <netinet/in.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_prov.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <string_view>

namespace {

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "strict provider: %s\n", rule);
  std::abort();
}

constexpr int basic_registration = FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY;
constexpr std::size_t queue_size = 48;
constexpr char scribble = '\xa5';

struct Rules {
  const char* name;
  fi_ep_type type = FI_EP_DGRAM;
  std::uint64_t mode = 0;
  std::size_t prefix = 0;
  std::size_t max_message = 1472;  // with the prefix
  int registration = basic_registration;
  fi_av_type vector = FI_AV_UNSPEC;
  bool has_descriptor = false;
  bool resolves_by_arp = false;     // an insert waits for it, unless it is to report by an event
  bool needs_error_events = false;  // it aborts on an error that has no event queue to go to
  int domain_error = 0;
  int endpoint_error = 0;
  int registration_error = 0;
};

constexpr std::array all_rules{
    Rules{.name = "usnic",
          .mode = FI_MSG_PREFIX,
          .prefix = 64,
          .max_message = 1536,
          .vector = FI_AV_MAP,
          .has_descriptor = true,
          .resolves_by_arp = true},
    Rules{.name = "gni", .type = FI_EP_RDM, .mode = FI_CONTEXT2, .max_message = 1U << 31U},
    Rules{.name = "cxi",
          .type = FI_EP_RDM,
          .mode = FI_CONTEXT,
          .max_message = 1U << 30U,
          .registration = FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT,
          .vector = FI_AV_TABLE,
          .has_descriptor = true},
    Rules{.name = "efa",
          .type = FI_EP_RDM,
          .mode = FI_MSG_PREFIX,
          .prefix = 168,
          .max_message = 8928,
          .vector = FI_AV_TABLE,
          .needs_error_events = true},
    Rules{
        .name = "efa_dgram", .mode = FI_MSG_PREFIX, .prefix = 40, .max_message = 8928, .vector = FI_AV_TABLE},
    Rules{.name = "forbidden", .domain_error = -FI_EACCES},
    Rules{.name = "busy", .endpoint_error = -FI_EBUSY},
    Rules{.name = "unpinned", .registration_error = -FI_ENOMEM},
};

struct Operation {
  char* buffer;
  std::size_t size;
  void* context;
  std::uint16_t port = 0;  // of a send
  std::string bytes;       // as they were when it was posted
  bool fails = false;
};

struct Insert {
  std::uint16_t port;
  fi_addr_t* address;
  void* context;
  int reads_left = 3;
};

// The fabric's, so it may outlive a domain.
struct EventQueue {
  fid_eq queue{};
  struct Device* device = nullptr;  // whose vector reports here
  std::deque<Insert> inserts;
};

// A domain with one of each thing, which is all that the driver opens.
struct Device {
  fid_domain domain{};
  fid_av vector{};
  fid_cq queue{};
  fid_mr region{};
  fid_ep endpoint{};

  const Rules* rules = nullptr;
  std::set<const fid*> open;
  int socket = -1;
  int bindings = 0;
  bool enabled = false;
  bool waits = false;
  std::string_view registered;
  bool region_bound = false;
  bool region_enabled = false;
  std::map<fi_addr_t, std::uint16_t> ports;
  std::deque<Operation> sends;
  std::deque<Operation> receives;
  unsigned sends_offered = 0;
  EventQueue* insert_events = nullptr;
  bool has_error_events = false;

  [[nodiscard]] std::size_t context_bytes() const {
    if ((rules->mode & FI_CONTEXT2) != 0) return sizeof(fi_context2);
    return (rules->mode & FI_CONTEXT) != 0 ? sizeof(fi_context) : 0;
  }
};

template <class Object>
Device& device_of(Object* object) {
  return *static_cast<Device*>(reinterpret_cast<fid*>(object)->context);
}

sockaddr_in loopback(std::uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = port, .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

int close_object(fid* object) {
  Device& device = device_of(object);
  require(device.open.erase(object) == 1, "closed twice");
  const bool endpoint_open = device.open.contains(&device.endpoint.fid);
  if (object == &device.domain.fid) {
    require(device.open.empty(), "the domain was closed before what it holds");
    close(device.socket);
    delete &device;
  } else if (object == &device.endpoint.fid) {
    require(!device.region_bound, "the endpoint was closed before the memory that is bound to it");
    device.sends.clear();
  } else if (object == &device.region.fid) {
    require(device.region_bound || !endpoint_open, "memory in use was closed");
    device.region_bound = false;
  } else {
    require(!endpoint_open, "closed while the endpoint is bound to it");
  }
  return 0;
}

int bind_object(fid* object, fid* to, std::uint64_t /*flags*/) {
  Device& device = device_of(object);
  if (to->fclass == FI_CLASS_EQ && object == &device.vector.fid) {
    device.insert_events = static_cast<EventQueue*>(to->context);
    device.insert_events->device = &device;
  } else if (to->fclass == FI_CLASS_EQ) {
    device.has_error_events = true;
  } else if (object == &device.region.fid) {
    require((device.rules->registration & FI_MR_ENDPOINT) != 0, "memory was bound without FI_MR_ENDPOINT");
    device.region_bound = true;
  } else {
    require(!device.enabled, "bound to an endpoint that is enabled");
    ++device.bindings;
  }
  return 0;
}

int control_object(fid* object, int command, void* argument) {
  Device& device = device_of(object);
  if (command == FI_GETWAIT) {
    require(device.bindings == 2, "asked for a descriptor before the queue was bound");
    if (!device.waits) return -FI_ENODATA;
    *static_cast<int*>(argument) = device.socket;
  } else if (object == &device.region.fid) {
    require(device.region_bound && device.enabled, "memory was enabled before its endpoint");
    device.region_enabled = true;
  } else {
    require(device.bindings == 2, "enabled without an address vector and a completion queue");
    require(device.has_error_events || !device.rules->needs_error_events, "the first error would abort");
    device.enabled = true;
  }
  return 0;
}

fi_ops object_calls{
    .size = sizeof(fi_ops), .close = close_object, .bind = bind_object, .control = control_object};

template <class Object>
int hand_out(Device& device, Object& object, Object** made) {
  object.fid.context = &device;
  object.fid.ops = &object_calls;
  require(device.open.insert(&object.fid).second, "the double has only one of each object");
  *made = &object;
  return 0;
}

Operation accept(Device& device, const void* buffer, std::size_t size, void* descriptor, void* context) {
  const Rules& rules = *device.rules;
  char* const start = static_cast<char*>(const_cast<void*>(buffer));
  require(device.enabled, "posted before the endpoint was enabled");
  require(descriptor == &device.region && start >= device.registered.data() &&
              start + size <= device.registered.data() + device.registered.size(),
          "posted a buffer that is not registered");
  require(device.region_enabled || (rules.registration & FI_MR_ENDPOINT) == 0,
          "posted memory that is not enabled");
  require(size > rules.prefix && size <= rules.max_message, "posted a buffer of the wrong size");
  for (const auto* posted : {&device.sends, &device.receives}) {
    for (const Operation& other : *posted) {
      require(other.context != context, "posted a context that is in use");
      require(start + size <= other.buffer || other.buffer + other.size <= start,
              "posted a buffer that is in use");
    }
  }
  std::memset(start, scribble, rules.prefix);
  std::memset(context, scribble, device.context_bytes());
  return {start, size, context};
}

// A reliable device fails what goes to a port that nobody holds.
bool has_failed(const Device& device, const Operation& send) {
  if (device.rules->type != FI_EP_RDM) return false;
  const sockaddr_in to = loopback(send.port);
  const int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const bool free = bind(probe, reinterpret_cast<const sockaddr*>(&to), sizeof to) == 0;
  close(probe);
  return free;
}

fi_ops_msg message_calls{.size = sizeof(fi_ops_msg),
                         .recv = [](fid_ep* endpoint, void* buffer, std::size_t size, void* descriptor,
                                    fi_addr_t, void* context) -> ssize_t {
                           Device& device = device_of(endpoint);
                           require(device.receives.size() < queue_size, "overran the receive queue");
                           device.receives.push_back(accept(device, buffer, size, descriptor, context));
                           return 0;
                         },
                         .send = [](fid_ep* endpoint, const void* buffer, std::size_t size, void* descriptor,
                                    fi_addr_t to, void* context) -> ssize_t {
                           Device& device = device_of(endpoint);
                           require(device.ports.contains(to), "sent to an address that is not in the vector");
                           if (device.rules->type == FI_EP_RDM && ++device.sends_offered % 7 < 2)
                             return -FI_EAGAIN;
                           require(device.sends.size() < queue_size, "overran the send queue");
                           Operation send = accept(device, buffer, size, descriptor, context);
                           send.port = device.ports[to];
                           send.fails = has_failed(device, send);
                           send.bytes.assign(send.buffer, size);
                           device.sends.push_back(std::move(send));
                           return 0;
                         }};

fi_ops_cm name_calls{.size = sizeof(fi_ops_cm), .getname = [](fid* endpoint, void* name, std::size_t* size) {
                       require(device_of(endpoint).enabled,
                               "asked for the address before the endpoint was enabled");
                       auto length = static_cast<socklen_t>(*size);
                       getsockname(device_of(endpoint).socket, static_cast<sockaddr*>(name), &length);
                       *size = length;
                       return 0;
                     }};

fi_cq_msg_entry complete(Device& device, std::deque<Operation>& posted, std::uint64_t flags,
                         std::size_t size) {
  void* const context = posted.front().context;
  posted.pop_front();
  const std::string_view space(static_cast<char*>(context), device.context_bytes());
  require(space.find_first_not_of(scribble) == std::string_view::npos, "a context was touched while posted");
  return {context, flags | FI_MSG, size};
}

// Nothing moves between calls, as with manual progress. Short messages are padded, as on Ethernet.
ssize_t read_queue(fid_cq* queue, void* space, std::size_t most) {
  Device& device = device_of(queue);
  const std::size_t prefix = device.rules->prefix;
  auto* const entries = static_cast<fi_cq_msg_entry*>(space);
  std::size_t count = 0;
  for (; count < most && !device.sends.empty(); ++count) {
    const Operation& send = device.sends.front();
    require(send.bytes == std::string_view(send.buffer, send.size), "a buffer was touched while posted");
    if (send.fails) return count == 0 ? -FI_EAVAIL : static_cast<ssize_t>(count);
    const sockaddr_in to = loopback(send.port);
    sendto(device.socket, send.buffer + prefix, send.size - prefix, 0, reinterpret_cast<const sockaddr*>(&to),
           sizeof to);
    entries[count] = complete(device, device.sends, FI_SEND, 0);
  }
  for (; count < most && !device.receives.empty(); ++count) {
    const Operation& room = device.receives.front();
    const ssize_t size = recv(device.socket, room.buffer + prefix, room.size - prefix, MSG_DONTWAIT);
    if (size < 0) break;
    entries[count] = complete(device, device.receives, FI_RECV, prefix + std::max<std::size_t>(size, 46));
  }
  return count == 0 ? -FI_EAGAIN : static_cast<ssize_t>(count);
}

fi_ops_cq queue_calls{.size = sizeof(fi_ops_cq),
                      .read = read_queue,
                      .readerr = [](fid_cq* queue, fi_cq_err_entry* error, std::uint64_t) -> ssize_t {
                        Device& device = device_of(queue);
                        if (device.sends.empty() || !device.sends.front().fails) return -FI_EAGAIN;
                        *error = {.op_context = complete(device, device.sends, FI_SEND, 0).op_context,
                                  .err = FI_EHOSTUNREACH};
                        return 1;
                      }};

void insert(Device& device, std::uint16_t port, fi_addr_t* address) {
  *address = 0xabcd'0000'0000 + port;
  device.ports[*address] = port;
}

fi_ops event_object_calls{.size = sizeof(fi_ops), .close = [](fid* queue) {
                            delete static_cast<EventQueue*>(queue->context);
                            return 0;
                          }};

fi_ops_eq event_calls{
    .size = sizeof(fi_ops_eq),
    .read = [](fid_eq* queue, std::uint32_t* kind, void* event, std::size_t, std::uint64_t) -> ssize_t {
      auto& events = *static_cast<EventQueue*>(queue->fid.context);
      if (events.inserts.empty() || --events.inserts.front().reads_left != 0) return -FI_EAGAIN;
      const Insert done = events.inserts.front();
      events.inserts.pop_front();
      insert(*events.device, done.port, done.address);
      *kind = FI_AV_COMPLETE;
      *static_cast<fi_eq_entry*>(event) = {&events.device->vector.fid, done.context, 1};
      return sizeof(fi_eq_entry);
    }};

int open_events(fid_fabric* /*fabric*/, fi_eq_attr* /*shape*/, fid_eq** made, void* /*context*/) {
  auto* const events = new EventQueue;
  events->queue = {.fid = {FI_CLASS_EQ, events, &event_object_calls}, .ops = &event_calls};
  *made = &events->queue;
  return 0;
}

// An address that is inserted twice is there once, as in efa.
fi_ops_av vector_calls{
    .size = sizeof(fi_ops_av),
    .insert =
        [](fid_av* vector, const void* name, std::size_t, fi_addr_t* address, std::uint64_t, void* context) {
          Device& device = device_of(vector);
          const std::uint16_t port = static_cast<const sockaddr_in*>(name)->sin_port;
          if (!device.rules->resolves_by_arp) {
            insert(device, port, address);
            return 1;
          }
          require(device.insert_events != nullptr, "an insert would have waited for ARP");
          device.insert_events->inserts.push_back({port, address, context});
          return 0;
        },
    .remove =
        [](fid_av* vector, fi_addr_t* address, std::size_t, std::uint64_t) {
          Device& device = device_of(vector);
          require(device.ports.contains(*address), "removed an address that is not in the vector");
          for (const Operation& send : device.sends) {
            require(send.port != device.ports[*address], "removed an address that a send is bound for");
          }
          device.ports.erase(*address);
          return 0;
        }};

fi_ops_mr region_calls{.size = sizeof(fi_ops_mr),
                       .reg = [](fid* domain, const void* start, std::size_t size, std::uint64_t access,
                                 std::uint64_t, std::uint64_t, std::uint64_t, fid_mr** made, void*) {
                         Device& device = device_of(domain);
                         if (device.rules->registration_error != 0) return device.rules->registration_error;
                         require(access == (FI_SEND | FI_RECV),
                                 "registered memory for more or less than messages");
                         device.registered = {static_cast<const char*>(start), size};
                         device.region.mem_desc = &device.region;
                         return hand_out(device, device.region, made);
                       }};

fi_ops_domain domain_calls{.size = sizeof(fi_ops_domain),
                           .av_open =
                               [](fid_domain* domain, fi_av_attr* shape, fid_av** made, void*) {
                                 Device& device = device_of(domain);
                                 if (shape->type != FI_AV_UNSPEC && shape->type != device.rules->vector)
                                   return -FI_ENOSYS;
                                 require((shape->flags == FI_EVENT) == device.rules->resolves_by_arp,
                                         "the vector has the wrong flags");
                                 device.vector.ops = &vector_calls;
                                 return hand_out(device, device.vector, made);
                               },
                           .cq_open =
                               [](fid_domain* domain, fi_cq_attr* shape, fid_cq** made, void*) {
                                 Device& device = device_of(domain);
                                 device.waits = shape->wait_obj != FI_WAIT_NONE;
                                 if (device.waits && !device.rules->has_descriptor) return -FI_ENOSYS;
                                 require(shape->format == FI_CQ_FORMAT_MSG && shape->size >= 2 * queue_size,
                                         "the completion queue could overrun");
                                 device.queue.ops = &queue_calls;
                                 return hand_out(device, device.queue, made);
                               },
                           .endpoint =
                               [](fid_domain* domain, fi_info*, fid_ep** made, void*) {
                                 Device& device = device_of(domain);
                                 if (device.rules->endpoint_error != 0) return device.rules->endpoint_error;
                                 device.endpoint.cm = &name_calls;
                                 device.endpoint.msg = &message_calls;
                                 return hand_out(device, device.endpoint, made);
                               }};

int open_domain(fid_fabric* /*fabric*/, fi_info* offer, fid_domain** made, void* /*context*/) {
  const Rules& rules = *std::find_if(all_rules.begin(), all_rules.end(), [&](const Rules& each) {
    return std::string_view(each.name) == offer->domain_attr->name;
  });
  if (rules.domain_error != 0) return rules.domain_error;
  auto& device = *new Device{.rules = &rules, .socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  const sockaddr_in any_port = loopback(0);
  require(bind(device.socket, reinterpret_cast<const sockaddr*>(&any_port), sizeof any_port) == 0,
          "no loopback");
  const int buffer = 8 << 20;
  setsockopt(device.socket, SOL_SOCKET, SO_RCVBUFFORCE, &buffer, sizeof buffer);
  device.domain.ops = &domain_calls;
  device.domain.mr = &region_calls;
  return hand_out(device, device.domain, made);
}

fi_ops fabric_object_calls{.size = sizeof(fi_ops), .close = [](fid*) { return 0; }};
fi_ops_fabric fabric_calls{.size = sizeof(fi_ops_fabric),
                           .domain = open_domain,
                           .eq_open = open_events,
                           .trywait = [](fid_fabric*, fid** queues, int) {
                             return device_of(queues[0]).sends.empty() ? 0 : -FI_EAGAIN;
                           }};
fid_fabric the_fabric{.fid = {.fclass = FI_CLASS_FABRIC, .ops = &fabric_object_calls}, .ops = &fabric_calls};

bool suits(const Rules& rules, const fi_info* hints) {
  return hints == nullptr || (hints->ep_attr->type == rules.type && (rules.mode & ~hints->mode) == 0 &&
                              (rules.registration & ~hints->domain_attr->mr_mode) == 0);
}

int list_offers(std::uint32_t /*version*/, const char* /*node*/, const char* /*service*/,
                std::uint64_t /*flags*/, const fi_info* hints, fi_info** first) {
  *first = nullptr;
  for (const Rules& rules : all_rules) {
    if (!suits(rules, hints)) continue;
    fi_info* const offer = fi_allocinfo();
    offer->caps = FI_MSG | FI_SEND | FI_RECV;
    offer->mode = offer->tx_attr->mode = offer->rx_attr->mode = rules.mode;
    offer->tx_attr->size = offer->rx_attr->size = queue_size;
    *offer->ep_attr = {.type = rules.type,
                       .protocol = rules.resolves_by_arp ? FI_PROTO_UDP : FI_PROTO_UNSPEC,
                       .max_msg_size = rules.max_message,
                       .msg_prefix_size = rules.prefix};
    *offer->domain_attr = {
        .name = strdup(rules.name), .av_type = rules.vector, .mr_mode = rules.registration};
    offer->fabric_attr->name = strdup("strict");
    offer->next = *first;
    *first = offer;
  }
  return *first == nullptr ? -FI_ENODATA : 0;
}

fi_provider provider{.version = FI_VERSION(1, 0),
                     .fi_version = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
                     .name = "strict",
                     .getinfo = list_offers,
                     .fabric = [](fi_fabric_attr*, fid_fabric** made, void*) {
                       *made = &the_fabric;
                       return 0;
                     }};

}  // namespace

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() { return &provider; }

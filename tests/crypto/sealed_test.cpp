// Sealed frames in the simulator, where every frame can be seen, kept and sent again.
#include <gmock/gmock.h>
#include <sodium.h>

#include <filesystem>
#include <map>

#include "dataplane/crypto/frame_cipher.hpp"
#include "dataplane/crypto/key_file.hpp"
#include "dataplane/handshaker.hpp"
#include "tests/crypto/recording.hpp"
#include "tests/simulator/node.hpp"
#include "tests/support/files.hpp"

namespace sluice::test {
namespace {

using namespace dataplane;
using testing::AllOf;
using testing::HasSubstr;

NodeSettings with(const Keyring& keys, std::size_t rails = 1) {
  NodeSettings settings;
  settings.rails.resize(rails);
  settings.engine.keys = keys;
  return settings;
}

struct Watched : Cluster {
  explicit Watched(std::uint64_t seed = 1) : Cluster(seed) {
    network.watches = [this](NetAddress from, NetAddress to, Bytes bytes) {
      frames.push_back({from, to, {bytes.begin(), bytes.end()}});
    };
  }
  Watched(const Watched&) = delete;
  Watched& operator=(const Watched&) = delete;
  ~Watched() { network.watches = nullptr; }

  // Returns how the send ended.
  Errc transfer(Node& from, Node& to, std::size_t size = 100) {
    const Tag tag{++transfers};
    const Node::Job& sent = from.send(from.connect(to), tag, pattern(size, transfers), {.delivered = true});
    const Node::Job& received = to.receive(any_peer, tag, size);
    EXPECT_TRUE(finish(sent));
    if (sent.error() != Errc::ok) return sent.error();
    EXPECT_TRUE(finish(received));
    EXPECT_TRUE(received.bytes == pattern(size, transfers));
    return received.error();
  }

  void replay(const Recording& old) {
    for (const SeenFrame& frame : old) {
      network.inject(frame.from, frame.to, frame.bytes);
      run_for(20us);
    }
  }

  // What the node at `to` says to that frame.
  Recording answers(NetAddress to, Bytes frame) {
    const NetAddress elsewhere{Ipv4{0x0a0000ff}, default_port};
    const auto before = static_cast<std::ptrdiff_t>(frames.size());
    network.inject(elsewhere, to, frame);
    run_for(100us);
    Recording said;
    std::copy_if(frames.begin() + before, frames.end(), std::back_inserter(said),
                 [&](const SeenFrame& seen) { return seen.to == elsewhere; });
    return said;
  }

  Recording frames;
  std::uint64_t transfers = 0;
};

const FrameCounters& counters(const Node& node) { return node.engine().counters(0); }

TEST(Sealed, MessagesCrossABadNetworkWholeAndNoNonceRepeats) {
  for_each_seed(12, [](std::uint64_t seed) {
    Watched cluster(seed);
    NodeSettings settings = with(generate_keys(), 2);
    settings.rails[0].frame_size = seed % 3 == 0 ? hw::min_frame_size : 1472;
    settings.rails[1].frame_size = seed % 2 == 0 ? hw::max_frame_size : 1472;
    settings.engine.first_frame_number = frames_per_key - 50;
    cluster.network.faults = {.loss = 0.05,
                              .duplication = 0.05,
                              .corruption = 0.03,
                              .forgery = 0.05,
                              .backed_up = 0.02,
                              .jitter = 30us};
    Node& one = cluster.add(settings);
    Node& other = cluster.add(settings);
    for (int round = 0; round < 10; ++round) {
      ASSERT_EQ(cluster.transfer(one, other, cluster.network.below(200'000)), Errc::ok);
      ASSERT_EQ(cluster.transfer(other, one, cluster.network.below(3000)), Errc::ok);
    }
    expect_sealed_under_fresh_nonces(cluster.frames);
    for (const SeenFrame& frame : cluster.frames) {
      ASSERT_LE(frame.bytes.size(), settings.rails[rail_of(frame.to.ip)].frame_size);
    }
    EXPECT_GT(one.statistics().frames_retransmitted, 0U);
    EXPECT_GT(counters(one).unauthentic_frames.get() + counters(other).unauthentic_frames.get(), 0U);
  });
}

TEST(Sealed, AChangeToAnyByteOfAFrameIsRejected) {
  Watched cluster;
  const NodeSettings settings = with(generate_keys());
  Node& sender = cluster.add(settings);
  Node& receiver = cluster.add(settings);
  ASSERT_EQ(cluster.transfer(sender, receiver), Errc::ok);
  cluster.run_for(1ms);
  const Node::Job& received = receiver.receive(any_peer, Tag{99}, 100);
  cluster.network.faults.loss = 1;
  cluster.frames.clear();
  sender.send(sender.connect(receiver), Tag{99}, pattern(100, 99));
  cluster.run_for(10us);
  const SeenFrame lost = cluster.frames.at(0);

  for (std::size_t at = 0; at < lost.bytes.size(); ++at) {
    SeenFrame changed = lost;
    changed.bytes[at] ^= std::byte{2};
    SeenFrame cut = lost;
    cut.bytes.resize(at);
    cluster.replay({changed, cut});
    ASSERT_FALSE(received.status) << "byte " << at;
  }
  cluster.replay({lost});
  EXPECT_EQ(received.error(), Errc::ok);
}

// Reads frames as docs/encryption.md describes them, with another library's AES-GCM.
std::optional<Payload> open_as_documented(const CipherKey& cluster_key, std::string purpose, Bytes context,
                                          const std::array<std::uint32_t, 3>& nonce, const SeenFrame& frame) {
  const auto in = [](const auto* data) { return reinterpret_cast<const unsigned char*>(data); };
  purpose.resize(16);
  purpose.append(reinterpret_cast<const char*>(context.data()), context.size());
  std::array<unsigned char, 32> key{};
  crypto_generichash(key.data(), key.size(), in(purpose.data()), purpose.size(), in(cluster_key.data()),
                     cluster_key.size());
  FrameHeader header = frame.header();
  if (frame.has(frame_flag::control)) header.checksum = 0;
  const unsigned char* const tag = in(frame.bytes.data()) + sizeof header;
  Payload plain(frame.bytes.size() - sizeof header - tag_size);
  const int result = crypto_aead_aes256gcm_decrypt_detached(
      reinterpret_cast<unsigned char*>(plain.data()), nullptr, tag + tag_size, plain.size(), tag, in(&header),
      sizeof header, in(nonce.data()), key.data());
  return result == 0 ? std::optional(plain) : std::nullopt;
}

TEST(Sealed, EachDirectionPathAndEraHasTheDocumentedKey) {
  ASSERT_GE(sodium_init(), 0);
  Watched cluster;
  const Keyring keys = generate_keys();
  NodeSettings settings = with(keys, 2);
  settings.engine.first_frame_number = frames_per_key - 3;
  Node& one = cluster.add(settings);
  Node& other = cluster.add(settings);
  ASSERT_EQ(cluster.transfer(one, other, 500'000), Errc::ok);
  ASSERT_EQ(cluster.transfer(other, one, 500'000), Errc::ok);

  std::map<bool, chunk::Hello> hellos;
  std::set<std::array<std::uint64_t, 8>> contexts;
  for (const SeenFrame& frame : cluster.frames) {
    const bool from_one = same_machine(frame.from.ip, one.ip());
    const FrameHeader header = frame.header();
    if (frame.has(frame_flag::control)) {
      const Salt salt = header.salt();
      const auto plain =
          open_as_documented(keys.current, "sluice 1 setup", std::as_bytes(std::span(&salt, 1)), {}, frame);
      ASSERT_TRUE(plain && plain->size() == sizeof(ChunkHeader) + sizeof(chunk::Hello));
      hellos[from_one] = load<chunk::Hello>(&(*plain)[sizeof(ChunkHeader)]);
      continue;
    }
    const chunk::Hello sender = hellos.at(from_one);
    const chunk::Hello receiver = hellos.at(!from_one);
    const std::array<std::uint64_t, 8> context{raw(sender.from),   raw(sender.id),      sender.challenge,
                                               raw(receiver.from), raw(receiver.id),    receiver.challenge,
                                               header.path(),      header.number >> 23U};
    contexts.insert(context);
    const std::array<std::uint32_t, 3> nonce{header.checksum, static_cast<std::uint32_t>(header.number), 0};
    ASSERT_TRUE(
        open_as_documented(keys.current, "sluice 1 data", std::as_bytes(std::span(context)), nonce, frame));
  }
  EXPECT_EQ(contexts.size(), 8U);
}

TEST(Sealed, ReplayedFramesGetNoAnswerAndDeliverNothing) {
  Watched cluster;
  const NodeSettings settings = with(generate_keys());
  Node& one = cluster.add(settings);
  Node& other = cluster.add(settings);
  ASSERT_EQ(cluster.transfer(one, other), Errc::ok);
  ASSERT_EQ(cluster.transfer(other, one, 50'000), Errc::ok);
  cluster.run_for(10ms);
  const Recording old = std::exchange(cluster.frames, {});
  const Node::Job& again = other.receive(any_peer, Tag{1}, 100);

  cluster.replay(old);
  EXPECT_TRUE(cluster.frames.empty());
  EXPECT_FALSE(again.status);
  EXPECT_EQ(
      counters(one).duplicate_frames.get() + counters(other).duplicate_frames.get(),
      std::ranges::count_if(old, [](const SeenFrame& frame) { return !frame.has(frame_flag::control); }));
}

// The old frames were lost the first time, so no memory of salts can be what stops them.
TEST(Sealed, HandshakesAndResetsOfAnEarlierConnectionLeaveTheNextAlone) {
  for_each_seed(4, [](std::uint64_t seed) {
    Watched cluster(seed);
    NodeSettings settings = with(generate_keys());
    settings.engine.timeout = 200ms;
    Node& one = cluster.add(settings);
    Node& other = cluster.add(settings);
    cluster.network.faults.loss = 1;
    ASSERT_EQ(cluster.transfer(one, other), Errc::peer_unreachable);
    cluster.network.faults.loss = 0;
    ASSERT_EQ(cluster.transfer(one, other), Errc::ok);
    cluster.network.faults.loss = 1;
    cluster.run_for(3s);
    ASSERT_EQ(one.engine().counters().connections.get() + other.engine().counters().connections.get(), 0U);
    cluster.network.faults.loss = 0;
    Recording old = cluster.frames;
    ASSERT_EQ(cluster.transfer(one, other), Errc::ok);
    const std::size_t departures = one.departures.size() + other.departures.size();

    std::shuffle(old.begin(), old.end(), std::mt19937_64(seed));
    cluster.replay(old);
    for (SeenFrame& frame : old) std::swap(frame.from, frame.to);
    cluster.replay(old);
    EXPECT_EQ(cluster.transfer(other, one), Errc::ok);
    EXPECT_EQ(one.departures.size() + other.departures.size(), departures);
  });
}

TEST(Sealed, ResetsFromANodeThatGotAnothersFramesEndNothing) {
  Watched cluster;
  const NodeSettings settings = with(generate_keys());
  Node& one = cluster.add(settings);
  Node& other = cluster.add(settings);
  Node& third = cluster.add(settings);
  ASSERT_EQ(cluster.transfer(one, other), Errc::ok);

  // The first round's resets make `one` say Hello, and the second diverts those.
  for (int round = 0; round < 2; ++round) {
    std::size_t resets = 0;
    for (const SeenFrame& frame : std::exchange(cluster.frames, {})) {
      if (frame.from.ip != one.ip()) continue;
      for (const SeenFrame& reset : cluster.answers(third.locator().net(), frame.bytes)) {
        EXPECT_LE(reset.bytes.size(), frame.bytes.size());
        cluster.replay({{other.locator().net(), one.locator().net(), reset.bytes}});
        ++resets;
      }
    }
    EXPECT_GT(resets, 0U);
  }
  EXPECT_TRUE(one.departures.empty());
  EXPECT_EQ(cluster.transfer(one, other), Errc::ok);
}

TEST(Sealed, ARestartIsStillNoticedAtOnce) {
  Watched cluster;
  const NodeSettings settings = with(generate_keys());
  Node& one = cluster.add(settings);
  Node& other = cluster.add(settings);
  ASSERT_EQ(cluster.transfer(one, other), Errc::ok);
  const Peer old = one.connect(other);
  const Ipv4 ip = other.ip();
  cluster.kill(other);
  Node& reborn = cluster.add_at(ip, settings);
  const Node::Job& sent = one.send(old, Tag{99}, pattern(8, 1), {.delivered = true});
  cluster.run_for(1ms);
  EXPECT_EQ(sent.error(), Errc::peer_died);
  EXPECT_EQ(cluster.transfer(one, reborn), Errc::ok);
}

TEST(Sealed, ALookupTakesAnAddressOnlyFromTheNodeThatItAsked) {
  Network network(1);
  const Keyring keys = generate_keys();
  std::vector<std::unique_ptr<hw::Driver>> rails;
  std::deque<Handshaker> nodes;
  for (std::uint8_t number = 1; number <= 3; ++number) {
    hw::Driver* const rail = rails.emplace_back(network.make_rail({Ipv4{number}, default_port}, {})).get();
    nodes.emplace_back(
        EngineConfig{.incarnation = Incarnation{number}, .seed = {std::byte{number}}, .keys = keys},
        std::span(&rail, 1));
    nodes.back().handle(ask::Publish{{}, {}, Name("name"), 0, {}}, {});
    nodes.back().decisions().clear();
  }
  nodes[0].handle(ask::Lookup{{}, {}, Name("name"), 0, rails[1]->info().address, 1s}, {});
  const auto question = std::get<ControlFrame>(std::exchange(nodes[0].decisions(), {}).at(0));
  for (const std::size_t answerer : {2, 1}) {
    nodes[answerer].handle(question, {});
    nodes[0].handle(std::get<ControlFrame>(nodes[answerer].decisions().at(0)), {});
    ASSERT_EQ(nodes[0].decisions().size(), answerer == 1 ? 1U : 0U);
  }
  EXPECT_EQ(std::get<decide::Answer>(nodes[0].decisions()[0]).locator.ip, Ipv4{2});
}

TEST(Sealed, AnotherKeyOrNoneIsRefusedAndBothEndsSayWhy) {
  const Keyring keys = generate_keys();
  const Keyring far_ahead = rotate_keys(rotate_keys(keys));
  const std::vector<std::tuple<Keyring, Keyring, std::string, std::string>> cases{
      {{}, keys, "it uses a key, and this node has none", "it has no key"},
      {keys, {}, "it has no key", "it uses a key, and this node has none"},
      {keys, generate_keys(), "it has a different key", "it has a different key"},
      {keys, far_ahead, "it has key generation 3, and this node has 1", "it has a different key, or is two"}};
  for (const auto& [callers_keys, callees_keys, caller_says, callee_says] : cases) {
    Watched cluster;
    Node& caller = cluster.add(with(callers_keys));
    Node& callee = cluster.add(with(callees_keys));
    const Instant start = Network::now();
    testing::internal::CaptureStderr();
    EXPECT_EQ(cluster.transfer(caller, callee), Errc::key_mismatch);
    const std::string log = testing::internal::GetCapturedStderr();
    EXPECT_LT(Network::now() - start, 500ms);
    EXPECT_THAT(log, AllOf(HasSubstr("10.0.0.2:7733 refused this node: " + caller_says),
                           HasSubstr("refused 10.0.0.1:7733: " + callee_says)));
    EXPECT_EQ(std::ranges::count(log, '\n'), 2);
    EXPECT_EQ(callee.engine().counters().connections.get(), 0U);
    EXPECT_LE(cluster.frames.at(1).bytes.size(), cluster.frames.at(0).bytes.size());
  }
}

TEST(Sealed, ARefusalLosesToTheRealPeersAnswer) {
  Watched cluster;
  const NodeSettings settings = with(generate_keys());
  Node& one = cluster.add(settings);
  Node& other = cluster.add(settings);
  Node& keyless = cluster.add();
  other.paused = true;
  const Node::Job& sent = one.send(one.connect(other), Tag{99}, pattern(8, 1), {.delivered = true});
  cluster.run_for(1ms);
  const Payload hello = cluster.frames.at(0).bytes;
  const Recording refusal{{other.locator().net(), one.locator().net(),
                           cluster.answers(keyless.locator().net(), hello).at(0).bytes}};
  cluster.replay(refusal);
  cluster.run_for(100ms);
  other.paused = false;
  ASSERT_TRUE(cluster.finish(sent));
  EXPECT_EQ(sent.error(), Errc::ok);
  cluster.replay(refusal);
  cluster.run_for(1s);
  EXPECT_TRUE(one.departures.empty());
}

TEST(Sealed, KeysRotateUnderTrafficAndNoFrameIsRejected) {
  const TempDir directory;
  Keyring keys = generate_keys();
  const auto hand_out = [&](const std::string& name) {
    write_file(directory / "draft", key_file_text(keys));
    std::filesystem::permissions(directory / "draft", std::filesystem::perms::owner_read);
    std::filesystem::rename(directory / "draft", directory / name);
  };
  Watched cluster;
  cluster.network.faults.jitter = 30us;
  const std::array<std::string, 2> names{"one", "other"};
  std::vector<Node*> nodes;
  for (const std::string& name : names) {
    hand_out(name);
    NodeSettings settings;
    settings.key_file = directory / name;
    nodes.push_back(&cluster.add(settings));
  }
  // Past the wrap of the epoch. Nodes look at their files on whole seconds, each time in mid-transfer.
  Instant look = Network::now();
  for (std::size_t rotation = 0; rotation < 18; ++rotation) {
    keys = rotate_keys(keys);
    for (const std::size_t node : {rotation % 2, 1 - rotation % 2}) {
      cluster.run_for((look += 1s) - 50us - Network::now());
      hand_out(names[node]);
      cluster.frames.clear();
      ASSERT_EQ(cluster.transfer(*nodes[node], *nodes[1 - node], 100'000), Errc::ok);
      ASSERT_EQ(cluster.transfer(*nodes[1 - node], *nodes[node]), Errc::ok);
      std::vector<KeyEpoch> epochs;
      for (const SeenFrame& frame : cluster.frames) {
        if (frame.from.ip == nodes[node]->ip()) epochs.push_back(frame.header().epoch());
      }
      ASSERT_NE(epochs.at(0), keys.epoch());
      ASSERT_EQ(epochs.back(), keys.epoch());
    }
  }
  for (const Node* node : nodes) {
    EXPECT_EQ(counters(*node).unauthentic_frames.get(), 0U);
    EXPECT_TRUE(node->departures.empty());
  }
}

}  // namespace
}  // namespace sluice::test

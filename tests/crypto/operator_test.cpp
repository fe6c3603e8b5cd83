// Encryption as an operator meets it: key files, `sluice keygen`, and real daemons and endpoints.
#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <filesystem>
#include <thread>

#include "core/locator.hpp"
#include "dataplane/crypto/key_file.hpp"
#include "dataplane/crypto/key_watch.hpp"
#include "sluice/endpoint.hpp"
#include "tests/crypto/recording.hpp"
#include "tests/support/support.hpp"

namespace sluice::test {
namespace {

using namespace dataplane;
using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

Outcome keygen(Command arguments) {
  arguments.insert(arguments.begin(), {built("bin/sluice"), "keygen"});
  return run(arguments);
}

mode_t mode_of(const std::string& path) {
  return static_cast<mode_t>(std::filesystem::status(path).permissions());
}

template <class Action>
std::string complaint(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "none";
}

class Keys : public testing::Test {
 protected:
  void save(std::string_view text, mode_t mode = 0600) const {
    write_file(file_, text);
    chmod(file_.c_str(), mode);
  }
  void SetUp() override { save(text_); }

  [[nodiscard]] Options embedded(const std::string& key_file) const {
    return {.rails{"udp:lo"}, .same_host = false, .key_file = key_file};
  }

  TempDir directory_;
  std::string file_ = directory_ / "cluster.key";
  Keyring keys_ = generate_keys();
  std::string text_ = key_file_text(keys_);
};

TEST_F(Keys, FilesAsPeopleSaveThemReadLikeCleanOnes) {
  for (const std::string& text : {"\xef\xbb\xbf" + absl::StrReplaceAll(text_, {{"\n", "\r\n"}}),
                                  absl::StrReplaceAll(text_, {{"\n", "\r"}}),
                                  absl::StrReplaceAll(text_, {{"\n", " \t# note\n\n  "}, {" ", "\t "}}),
                                  absl::AsciiStrToUpper(text_), text_.substr(0, text_.size() - 1)}) {
    save(text, 0640);
    EXPECT_TRUE(read_key_file(file_) == keys_) << text;
  }
}

TEST_F(Keys, ABadFileGetsItsCauseAndIsNeverQuoted) {
  const std::string digits = text_.substr(text_.size() - 65, 64);
  const auto changed = [&](const std::string& from, const std::string& to) {
    return absl::StrReplaceAll(text_, {{from, to}});
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "is empty"},
      {digits, "is not a Sluice key file"},
      {"\xff\xfe" + text_, "UTF-16"},
      {std::string(70'000, '#'), "over 64 KiB"},
      {changed("sluice-keys 1", "sluice-keys 2"), "has format 2"},
      {changed("generation 1", "generation 0"), ":3: expected `generation`"},
      {changed(digits, digits.substr(0, 63) + "g"), ":6: expected `next` and 64"},
      {changed(digits, digits + "00"), ":6: expected `next` and 64"},
      {text_.substr(0, text_.rfind("next")), "ends before its `next` line"},
      {text_ + text_, ":8: there is more"}};
  for (const auto& [text, cause] : cases) {
    save(text);
    EXPECT_THAT(complaint([&] { read_key_file(file_); }),
                AllOf(HasSubstr(cause), HasSubstr(file_), Not(HasSubstr(digits.substr(0, 8)))));
  }
  for (std::size_t size = 0; size < text_.size() - 1; ++size) {
    EXPECT_THROW(parse_key_file(text_.substr(0, size), "cut"), Error) << size;
  }
  for (const mode_t mode : {0644U, 0660U, 0602U}) {
    save(text_, mode);
    EXPECT_THAT(complaint([&] { read_key_file(file_); }), HasSubstr("open to other users"));
  }
  EXPECT_THAT(complaint([&] { read_key_file(directory_.path()); }), HasSubstr("Is a directory"));
  EXPECT_THAT(complaint([&] { Endpoint(embedded(directory_ / "absent")); }), HasSubstr("No such file"));
}

TEST_F(Keys, AFileThatGoesBadIsReportedOnceAndTheKeysStay) {
  KeyWatch watch(file_);
  Instant now = Clock::now();
  testing::internal::CaptureStderr();
  save(text_.substr(0, 200));
  EXPECT_FALSE(watch.refresh(now += 1s));
  EXPECT_FALSE(watch.refresh(now += 1s));
  std::filesystem::remove(file_);
  EXPECT_FALSE(watch.refresh(now += 1s));
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_THAT(log, HasSubstr("keeping key generation 1"));
  EXPECT_EQ(std::ranges::count(log, '\n'), 2);
  EXPECT_TRUE(watch.keys() == keys_);
  save(key_file_text(rotate_keys(keys_)) + '\n');
  EXPECT_TRUE(watch.refresh(now += 1s));
  EXPECT_EQ(watch.keys().current, keys_.next);
}

TEST_F(Keys, KeygenMakesPrivateFilesAndOverwritesNone) {
  const std::string made = directory_ / "made";
  const Outcome outcome = keygen({made});
  ASSERT_TRUE(outcome.ok()) << outcome;
  const Keyring keys = read_key_file(made);
  EXPECT_EQ(mode_of(made), 0600U);
  EXPECT_EQ(outcome.out, made + ": " + summary(keys) + '\n');
  EXPECT_THAT(keygen({made}).err, HasSubstr("exists; give --rotate"));
  EXPECT_EQ(keygen({"--show", made}).out, outcome.out);
  EXPECT_THAT(keygen({"--rotate"}).err, HasSubstr("name the key file"));

  const std::string redirected = directory_ / "redirected";
  ASSERT_TRUE(run({"sh", "-c", R"(umask 022; "$0" keygen > "$1")", built("bin/sluice"), redirected}).ok());
  EXPECT_NE(read_key_file(redirected).current, keys.current);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(directory_.path()), {}), 3);
}

TEST_F(Keys, KeygenRotatesThroughALinkAndKeepsTheMode) {
  save(text_, 0640);
  std::filesystem::create_symlink(file_, directory_ / "link");
  ASSERT_TRUE(keygen({"--rotate", directory_ / "link"}).ok());
  const Keyring keys = read_key_file(file_);
  EXPECT_TRUE(keys == (Keyring{2, keys_.current, keys_.next, keys.next}));
  EXPECT_NE(keys.next, keys_.previous);
  EXPECT_EQ(mode_of(file_), 0640U);
}

TEST_F(Keys, ADaemonRefusesAnotherKeyOrNoneAndBothEndsSayWhy) {
  const std::string other = directory_ / "other.key";
  ASSERT_TRUE(keygen({other}).ok());
  for (const auto& [key_file, client_says, daemon_says] :
       {std::tuple{other, "it has a different key", "it has a different key"},
        {"", "it uses a key", "it has no key"}}) {
    const Daemon daemon({}, {.environment{{"SLUICE_KEY_FILE", file_}}});
    const Outcome outcome =
        run({built("bin/sluice"), "perf", "127.0.0.1:" + std::to_string(daemon.port()), "--test", "rate"},
            {.environment{{"SLUICE_KEY_FILE", key_file}}});
    EXPECT_FALSE(outcome.ok());
    EXPECT_THAT(outcome.err, AllOf(HasSubstr(client_says), HasSubstr(describe(Errc::key_mismatch))));
    EXPECT_TRUE(daemon.process().wait_for_output(daemon_says));
  }
}

TEST_F(Keys, ATakeoverIsRefusedAnotherFileWhoseKeyPeersWouldRefuse) {
  const Keyring keys = read_key_file(file_);
  const std::string other = file_ + ".other";
  const Daemon daemon({}, {.environment{{"SLUICE_KEY_FILE", file_}}});
  const auto successor = [&](const Keyring& given) {
    write_file(other, key_file_text(given));
    chmod(other.c_str(), 0600);
    return Process(daemon.successor(), {.environment{{"SLUICE_KEY_FILE", other}}});
  };
  for (const Keyring& unrelated : {generate_keys(), rotate_keys(rotate_keys(keys))}) {
    EXPECT_THAT(
        successor(unrelated).wait().err,
        AllOf(HasSubstr("cannot change the key from " + summary(keys)), HasSubstr(summary(unrelated))));
  }
  EXPECT_TRUE(successor(rotate_keys(keys)).wait_for_output("took over"));
}

TEST_F(Keys, NothingFallsBackToPlainText) {
  Daemon plain;
  EXPECT_THAT(complaint([&] { Endpoint({.socket = plain.socket(), .key_file = file_}); }),
              HasSubstr("does not encrypt"));
  EXPECT_THAT(run(plain.successor({"--key-file", file_})).err, HasSubstr("--key-file"));

  write_file(directory_ / "site.toml", "key_file = \"" + file_ + "\"\n");
  const Launch site{.environment{{"SLUICE_CONFIG", directory_ / "site.toml"}}};
  const Daemon keyed({}, site);
  EXPECT_NO_THROW(Endpoint({.socket = keyed.socket(), .key_file = file_}));
  EXPECT_THAT(run(keyed.successor()).err, HasSubstr("--key-file"));
  const Outcome ping = run({built("bin/sluice"), "ping", "127.0.0.1:" + std::to_string(keyed.port()),
                            "--count", "1", "--timeout", "10"},
                           site);
  EXPECT_TRUE(ping.ok()) << ping;

  save(text_, 0644);
  EXPECT_THAT(run({built("bin/sluiced"), "--check", "--key-file", file_}).err,
              HasSubstr("open to other users"));
}

// Copies of the UDP datagrams that reach the calling thread's host. A run of frames that was sent as one
// stays one.
class Sniffer {
 public:
  Sniffer() {
    const int room = 64 << 20;
    EXPECT_EQ(setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room), 0);
  }

  const Recording& frames() {
    constexpr std::size_t headers = 28;
    constexpr std::size_t destination_port = 22;
    std::vector<std::byte> packet(1 << 16);
    for (ssize_t size = 0; (size = recv(socket_.get(), packet.data(), packet.size(), MSG_DONTWAIT)) > 0;) {
      frames_.push_back({{},
                         {{}, ntohs(load<std::uint16_t>(&packet[destination_port]))},
                         {&packet[headers], &packet[size]}});
    }
    return frames_;
  }

 private:
  Fd socket_{socket(AF_INET, SOCK_RAW, IPPROTO_UDP)};
  Recording frames_;
};

constexpr std::string_view service = "a-name-that-is-private";
constexpr std::string_view phrase = "words that only the two ends may read";

Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

// An embedded endpoint, and a client of a daemon, which it finds by name.
struct Conversation {
  Conversation(const Options& options, const Daemon& daemon)
      : caller(options), callee({.socket = daemon.socket(), .same_host = false}) {
    callee.publish(service, "token");
    peer = caller.resolve("127.0.0.1/" + std::string(service), "token");
  }

  // A small message and a large one, there and back.
  void round() {
    for (const std::size_t repeats : {1, 1000}) {
      std::string message = std::to_string(++count);
      for (std::size_t at = 0; at < repeats; ++at) message += phrase;
      std::vector<std::byte> there(message.size());
      std::vector<std::byte> back(message.size());
      Request sent = caller.send(peer, Tag{1}, bytes_of(message));
      const Status status = callee.receive(any_peer, Tag{1}, there, Clock::now() + patience).wait();
      ASSERT_EQ(status.error, Errc::ok);
      Request echoed = callee.send(status.peer, Tag{2}, there);
      ASSERT_EQ(caller.receive(peer, Tag{2}, back).wait().error, Errc::ok);
      ASSERT_TRUE(sent.wait().ok() && echoed.wait().ok() && std::ranges::equal(back, bytes_of(message)));
    }
  }

  Endpoint caller;
  Endpoint callee;
  Peer peer{};
  int count = 0;
};

TEST_F(Keys, NoPayloadNameOrSecretShowsOnTheWireThoughAllDoWithoutAKey) {
  SLUICE_REQUIRE_NAMESPACES();
  for (const bool keyed : {false, true}) {
    const Host host;
    const Daemon daemon(keyed ? Command{"--key-file", file_} : Command{}, {.host = &host});
    const Host::Visit visit = host.enter();
    Sniffer sniffer;
    Conversation conversation(embedded(keyed ? file_ : ""), daemon);
    conversation.round();
    const auto locator = load<Locator>(conversation.callee.address().bytes().data());
    const std::uint64_t token = token_digest("token");
    for (const Bytes secret : {bytes_of(phrase), bytes_of(service), Bytes(locator.secret),
                               Bytes(std::as_bytes(std::span(&token, 1)))}) {
      EXPECT_EQ(shows(sniffer.frames(), secret), !keyed);
    }
    if (keyed) expect_sealed_under_fresh_nonces(sniffer.frames());
  }
}

TEST_F(Keys, TrafficGoesOnThroughRotationsAndTakeoversAndNoNonceRepeats) {
  SLUICE_REQUIRE_NAMESPACES();
  const Host host;
  Daemon daemon({"--key-file", file_, "--user", "root"}, {.host = &host});
  const Host::Visit visit = host.enter();
  Sniffer sniffer;
  Conversation conversation(embedded(file_), daemon);
  const auto latest_epoch = [&](bool to_daemon) {
    const Recording& frames = sniffer.frames();
    const auto latest = std::find_if(frames.rbegin(), frames.rend(), [&](const SeenFrame& frame) {
      return (frame.to.port == daemon.port()) == to_daemon;
    });
    return latest->header().epoch();
  };

  conversation.round();
  for (const KeyEpoch epoch : {KeyEpoch{2}, KeyEpoch{3}}) {
    {
      const std::jthread traffic([&](const std::stop_token& stop) {
        while (!stop.stop_requested() && !HasFailure()) conversation.round();
      });
      daemon.take_over();
    }
    ASSERT_TRUE(keygen({"--rotate", file_}).ok());
    ASSERT_TRUE(eventually([&] {
      conversation.round();
      return HasFailure() || (latest_epoch(true) == epoch && latest_epoch(false) == epoch);
    }));
    EXPECT_TRUE(daemon.process().wait_for_output("now encrypting with key " + summary(read_key_file(file_))));
  }
  expect_sealed_under_fresh_nonces(sniffer.frames());
  std::set<std::uint32_t> salts;
  for (const SeenFrame& frame : sniffer.frames()) {
    if (!frame.has(frame_flag::control)) salts.insert(std::uint32_t{frame.header().checksum});
  }
  EXPECT_EQ(salts.size(), 4U) << "one for the endpoint, and one for each of three daemons";
}

}  // namespace
}  // namespace sluice::test

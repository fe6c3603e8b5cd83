// What `sluice perf` notices when the other end goes wrong.
#include <gmock/gmock.h>

#include "sluice/sluice.hpp"
#include "tests/tools/perf_command.hpp"
#include "tools/sluice/perf/pattern.hpp"
#include "tools/sluice/perf/protocol.hpp"

namespace sluice::perf {
namespace {

// One end is played by the test, which misbehaves as a faulty transport would.
class PerfByHand : public testing::Test {
 protected:
  template <class Message>
  Message receive(Tag tag) {
    Message message{};
    const Status status = endpoint_.receive(peer_, tag, bytes_of(message), after(test::patience)).wait();
    EXPECT_EQ(status.error, Errc::ok);
    peer_ = status.peer;
    last_size_ = status.size;
    return message;
  }

  void send(Tag tag, ConstBuffer message, const SendOptions& options = {}) {
    EXPECT_EQ(endpoint_.send(peer_, tag, message, options).wait().error, Errc::ok);
  }

  // Returns the verdict.
  std::string propose(ConstBuffer plan) {
    if (!listener_) listener_.emplace(perf({"--listen", "--port", std::to_string(other_port_)}));
    peer_ = endpoint_.resolve(loopback(other_port_) + "/" + std::string(service_name));
    send(plan_tag, plan);
    const auto verdict = receive<std::array<char, max_verdict_size>>(verdict_tag);
    return {verdict.data(), last_size_};
  }

  void finish_with_one_error(const Process& client) {
    receive<std::uint64_t>(data_tag);
    const Tally tally{.messages = 1, .last = 1};
    send(tally_tag, bytes_of(tally));
    const Outcome outcome = client.wait();
    EXPECT_EQ(outcome.exit_code, 1);
    EXPECT_EQ(json::parse(outcome.out).at("errors"), 1);
  }

  Process accept(Command arguments) {
    endpoint_.publish(service_name);
    arguments.insert(arguments.end(), {loopback(port_), "--seconds", "1e-9", "--verify", "--json"});
    Process client(perf(arguments));
    const Plan plan = receive<Plan>(plan_tag);
    region_ = endpoint_.expose(bytes_of(exposed_), {.key = Key{plan.seed}});
    send(verdict_tag, {});
    const Cost cost;
    send(cost_tag, bytes_of(cost));
    return client;
  }

  std::uint16_t port_ = test::free_port();
  std::uint16_t other_port_ = test::free_port();
  std::optional<Process> listener_;  // outlives the endpoint, whose close would wait for a killed one
  Endpoint endpoint_{{.rails{"udp:lo"}, .port = port_, .same_host = false}};
  std::uint64_t exposed_ = 7;  // neither the pattern nor a count of zero
  Region region_;
  Peer peer_ = any_peer;
  std::size_t last_size_ = 0;
};

TEST_F(PerfByHand, TheListenerCountsWrongBytesLengthsAndOrder) {
  const Plan plan{.verify = 1, .size = 100, .window = 64, .seed = 5};
  ASSERT_EQ(propose(bytes_of(plan)), "");
  const auto send_data = [&](std::uint64_t sequence, std::size_t size, std::byte damage = {}) {
    std::vector<std::byte> message(size);
    Pattern(plan.seed).fill(sequence, message);
    message.back() ^= damage;
    send(data_tag, message);
  };
  send_data(0, 100);
  send_data(1, 100, std::byte{1});
  send_data(2, 99);
  send_data(3, 101);
  send_data(3, 100);
  send_data(5, 100);
  send(data_tag, {}, {.immediate = 6});
  const auto tally = receive<Tally>(tally_tag);
  EXPECT_EQ(tally.last, 1);
  EXPECT_EQ(tally.messages, 6);
  EXPECT_EQ(tally.errors, 4);
}

TEST_F(PerfByHand, TheListenerRefusesAPlanThatIsTooLarge) {
  const Plan plan{.size = std::uint64_t{1} << 60, .window = 16};
  EXPECT_THAT(propose(bytes_of(plan)), HasSubstr("--size"));
  EXPECT_TRUE(test::run(perf({loopback(other_port_), "--test", "rate", "--seconds", "0.01"})).ok());
}

TEST_F(PerfByHand, TheListenerRefusesAPlanOfAnotherShape) {
  EXPECT_THAT(propose(std::vector<char>(sizeof(Plan) + 1)), HasSubstr("version"));
}

TEST_F(PerfByHand, AClientKeepsToItsWindowAndReportsMissingMessages) {
  const Process client = accept({"--test", "rate", "--window", "10"});
  for (int count = 0; count < 10; ++count) receive<std::uint64_t>(data_tag);
  receive<std::uint64_t>(data_tag);
  EXPECT_EQ(last_size_, 0) << "the end mark must follow a full window";
  const Tally tally{.messages = 7, .last = 1};
  send(tally_tag, bytes_of(tally));
  const Outcome outcome = client.wait();
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_EQ(json::parse(outcome.out).at("messages"), 7);
  EXPECT_EQ(json::parse(outcome.out).at("errors"), 3);
}

TEST_F(PerfByHand, AClientChecksEchoes) {
  const Process client = accept({"--test", "latency"});
  const std::uint64_t damaged = receive<std::uint64_t>(data_tag) ^ 1;
  send(data_tag, bytes_of(damaged));
  finish_with_one_error(client);
}

class PerfFetching : public PerfByHand, public testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(Tests, PerfFetching, testing::Values("get", "atomic"));

TEST_P(PerfFetching, AClientChecksWhatItFetches) {
  const Process client = accept({"--test", GetParam(), "--window", "1"});
  finish_with_one_error(client);
}

TEST_F(PerfByHand, TheListenerChecksTheLastPutToEachSlot) {
  const Plan plan{.verify = 1, .access = Access::put, .size = 8, .window = 2, .seed = 5};
  ASSERT_EQ(propose(bytes_of(plan)), "");
  std::uint64_t word = 0;
  Pattern(plan.seed).fill(2, bytes_of(word));
  ASSERT_TRUE(endpoint_.put({peer_, Key{plan.seed}}, bytes_of(word)).wait().ok());
  send(data_tag, {}, {.immediate = 3});
  EXPECT_EQ(receive<Tally>(tally_tag).errors, 1);
}

}  // namespace
}  // namespace sluice::perf

// The hosts that an MPI job runs on, and how each launcher is told of them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "tests/support/daemon.hpp"
#include "tests/support/files.hpp"
#include "tests/support/network.hpp"

namespace sluice::test {

inline Command operator+(Command first, const Command& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

enum class Layout {
  one_host,
  one_daemon,  // which carries the traffic within its host too
  two_hosts,
  two_daemons,  // on DPDK rails
};

class Cluster {
 public:
  explicit Cluster(Layout layout)
      : spans_hosts_(layout == Layout::two_hosts || layout == Layout::two_daemons) {
    if (layout == Layout::one_daemon) {
      daemon_a_.emplace(Command{}, Launch{.host = &hosts_.a});
      launch_.environment["SLUICE_SAME_HOST"] = "off";
    } else if (layout == Layout::two_daemons) {
      daemon_a_.emplace(Command{"--rail", "dpdk:wire"}, Launch{.host = &hosts_.a});
      daemon_b_.emplace(Command{"--rail", "dpdk:wire"}, Launch{.host = &hosts_.b});
    }
    launch_.environment.insert(daemon_a_ ? std::pair{"SLUICE_SOCKET", daemon_a_->socket()}
                                         : std::pair{"SLUICE_RAILS", std::string("udp:wire")});
    write_remote_shell();
  }

  [[nodiscard]] bool spans_hosts() const { return spans_hosts_; }
  [[nodiscard]] const std::optional<Daemon>& daemon_a() const { return daemon_a_; }
  [[nodiscard]] const std::optional<Daemon>& daemon_b() const { return daemon_b_; }
  [[nodiscard]] const TempDir& folder() const { return folder_; }  // where jobs run

  // Launchers' flags for an even number of ranks, half on each host.

  [[nodiscard]] Command open_mpi_flags(int ranks) const {
    const std::string half = ':' + std::to_string(ranks / 2);
    Command flags{"--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", std::to_string(ranks)};
    if (!spans_hosts_) return flags;
    return flags + Command{"--host", TwoHosts::ip_a + half + ',' + TwoHosts::ip_b + half};
  }

  [[nodiscard]] Command mpich_flags(int ranks) const {
    Command flags{"-n", std::to_string(ranks)};
    if (!spans_hosts_) return flags + Command{"-launcher", "fork"};
    return flags + Command{"-launcher",      "rsh",
                           "-launcher-exec", folder_ / "rsh",
                           "-localhost",     TwoHosts::ip_a,
                           "-hosts",         std::string(TwoHosts::ip_a) + ',' + TwoHosts::ip_b};
  }

  // On the first host.
  [[nodiscard]] Outcome run(const Command& command) const {
    return test::run(Command{"env", "--chdir", folder_.path()} + command, launch_, 2 * patience);
  }

 private:
  // Like ssh, it passes on none of the environment. Each host finds its own daemon at the same path.
  void write_remote_shell() {
    const std::string mount =
        daemon_b_ ? "mount --bind " + daemon_b_->socket() + ' ' + daemon_a_->socket() : "";
    write_file(
        folder_ / "rsh",
        "#!/bin/sh\nshift\nexec env -i HOME=\"$HOME\" PATH=\"$PATH\" TMPDIR=\"$TMPDIR\" nsenter --net=" +
            hosts_.b.path() + " unshare --uts --mount sh -ec '\n" + mount +
            "\nmount -t sysfs sysfs /sys\nhostname b\nexec sh -c \"$0\"' \"$*\"\n");
    permissions(folder_ / "rsh", std::filesystem::perms::owner_all);
  }

  TempDir folder_;
  TwoHosts hosts_;
  bool spans_hosts_;
  std::optional<Daemon> daemon_a_;
  std::optional<Daemon> daemon_b_;
  Launch launch_{.environment{{"SLUICE_LOG", "info"},
                              {"OMPI_MCA_plm_rsh_agent", folder_ / "rsh"},
                              {"PRTE_MCA_plm_ssh_agent", folder_ / "rsh"},
                              {"HOME", folder_.path()},
                              {"TMPDIR", folder_.path()},
                              {"OMP_NUM_THREADS", "1"},
                              {"OPENBLAS_NUM_THREADS", "1"}},
                 .host = &hosts_.a};
};

}  // namespace sluice::test

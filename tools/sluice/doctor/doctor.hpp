// `sluice doctor`: what on this host stands in Sluice's way, and how to fix it. It changes nothing.
#pragma once

#include <string>

namespace sluice::doctor {

struct Settings {
  std::string socket;
  bool json = false;
};

// Throws Error, also after printing a problem.
void run(const Settings& settings);

}  // namespace sluice::doctor

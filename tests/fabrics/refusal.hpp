// What a user is told about a rail that cannot be opened.
#pragma once

#include <gmock/gmock.h>

#include "sluice/status.hpp"
#include "tests/hw/traffic.hpp"

namespace sluice::test {

inline void expect_refusal(const std::string& spec, const std::string& cause, const std::string& remedy) {
  std::string said = "it opened";
  try {
    open_rail(spec);
  } catch (const Error& error) {
    said = error.what();
  }
  using testing::HasSubstr;
  EXPECT_THAT(said, AllOf(HasSubstr(spec), HasSubstr(cause), HasSubstr(remedy), Not(HasSubstr("\n"))));
}

}  // namespace sluice::test

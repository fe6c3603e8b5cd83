// Builds a std::visit visitor from lambdas.
#pragma once

namespace sluice {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace sluice

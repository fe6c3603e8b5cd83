sluice_test(crypto
  SOURCES operator_test.cpp sealed_test.cpp
  USES sluice sluice_simulator sluice_test_support)
add_dependencies(crypto_test sluice_cli sluiced)

sluice_test(rma SOURCES model.cpp operations_test.cpp processes_test.cpp USES sluice sluice_test_support)
add_dependencies(rma_test sluiced)
sluice_test(rma_simulated SOURCES model.cpp simulated_test.cpp USES sluice_simulator)

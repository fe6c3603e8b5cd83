sluice_test(ipc SOURCES ipc_test.cpp USES sluice_ipc sluice_test_support)

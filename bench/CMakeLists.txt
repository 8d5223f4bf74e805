# What the Python benchmarks load to time the engine beside its peers in one process.
add_library(bench_engine MODULE engine_probe.cc)
target_link_libraries(bench_engine PRIVATE sameseed_engine)
set_target_properties(bench_engine PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

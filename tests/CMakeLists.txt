if(SAMESEED_FUZZ)
  add_executable(fuzz_readers fuzz/fuzz_readers.cc)
  target_link_libraries(fuzz_readers PRIVATE sameseed_io)
  target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
  return()
endif()

find_package(GTest REQUIRED)
pkg_check_modules(LZMA REQUIRED IMPORTED_TARGET liblzma)
pkg_check_modules(MPFR REQUIRED IMPORTED_TARGET mpfr)
include(GoogleTest)

add_library(test_support STATIC
  support/conformance.cc
  support/host_device.cc
  support/reference.cc
  support/requests.cc
  support/sweep.cc)
target_link_libraries(test_support PUBLIC sameseed_engine PkgConfig::LZMA)

function(sameseed_test name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE test_support GTest::gmock_main ${ARG_LIBRARIES})
  target_compile_options(${name} PRIVATE -O0)  # The tests' own code is not where the time goes.
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600)
endfunction()

sameseed_test(core_tests
  SOURCES core/backend_test.cc core/cases_test.cc core/device_memory_test.cc core/engine_test.cc
          core/format_test.cc core/spec_test.cc
  LIBRARIES PkgConfig::MPFR)
sameseed_test(server_tests SOURCES server/scheduling_test.cc LIBRARIES sameseed_jobs)
sameseed_test(conformance_tests SOURCES conformance_test.cc LIBRARIES sameseed_server sameseed_client)

foreach(tool sweep write_known_answers)
  add_executable(${tool} tools/${tool}.cc)
  target_link_libraries(${tool} PRIVATE test_support)
endforeach()

if(SAMESEED_CUDA)
  add_executable(gpu_check gpu/gpu_check.cc gpu/peers.cu)
  target_link_libraries(gpu_check PRIVATE test_support ${CMAKE_DL_LIBS})
endif()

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
  support/dice.cc
  support/host_device.cc
  support/random_layouts.cc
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
  SOURCES core/backend/backend_test.cc
          core/document/document_test.cc
          core/engine/cases_test.cc core/engine/device_memory_test.cc core/engine/engine_test.cc
          core/format/format_test.cc
          core/check/verify_test.cc core/write/write_test.cc
          core/index/index_map_test.cc core/syntax/name_filter_test.cc core/spec/spec_test.cc
          core/plan/stages_test.cc
  LIBRARIES sameseed_library PkgConfig::MPFR)
sameseed_test(client_tests
  SOURCES client/c/sameseed_test.cc client/cpp/failover_test.cc
  LIBRARIES sameseed_c sameseed_policy)
sameseed_test(server_tests
  SOURCES server/admission_test.cc server/buffer_pool_test.cc server/job_test.cc
          proto/request_writer_test.cc server/secrets_test.cc server/turn_queue_test.cc
  LIBRARIES sameseed_jobs)
sameseed_test(conformance_tests SOURCES conformance_test.cc LIBRARIES sameseed_server sameseed_client)

if(LINUX)
  add_library(fail_at MODULE support/fail_at.cc)
  set_target_properties(fail_at PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
  target_compile_options(fail_at PRIVATE -U_FORTIFY_SOURCE)

  # Both programs again, in portable/, with the calls that other systems get. The linker takes this
  # object's functions, and so leaves Linux's in their archive.
  add_library(posix_calls OBJECT ../core/base/platform_posix.cc)
  target_link_libraries(posix_calls PRIVATE sameseed_spec)
  foreach(program sameseed sameseed-server)
    add_executable(portable_${program} $<TARGET_OBJECTS:${program}> $<TARGET_OBJECTS:posix_calls>)
    get_target_property(libraries ${program} LINK_LIBRARIES)
    list(FILTER libraries INCLUDE REGEX "^sameseed_")
    target_link_libraries(portable_${program} PRIVATE ${libraries})
    set_target_properties(portable_${program} PROPERTIES
      OUTPUT_NAME ${program} RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/portable")
  endforeach()
endif()

foreach(tool sweep write_known_answers)
  add_executable(${tool} tools/${tool}.cc)
  target_link_libraries(${tool} PRIVATE test_support)
endforeach()

add_executable(cost_probe tools/cost_probe.cc)
target_link_libraries(cost_probe PRIVATE test_support sameseed_library)

if(SAMESEED_CUDA)
  add_executable(gpu_check gpu/gpu_check.cc gpu/peers.cu)
  target_link_libraries(gpu_check PRIVATE test_support ${CMAKE_DL_LIBS})
endif()

# Each library may use only those above it. core/format is headers alone, and uses nothing.

find_package(nlohmann_json REQUIRED)

add_library(sameseed_spec STATIC
  base/allowance.cc
  base/document_text.cc
  base/file.cc
  base/float_environment.cc
  base/mutex.cc
  base/numbers.cc
  base/platform_$<IF:$<PLATFORM_ID:Linux>,linux,posix>.cc
  base/process.cc
  base/sha256.cc
  base/text.cc
  document/document.cc
  document/json.cc
  document/tree_builder.cc
  document/yaml.cc
  index/index_map.cc
  index/map_tree.cc
  index/runs.cc
  index/shape.cc
  index/view.cc
  plan/arrangement.cc
  plan/budget.cc
  plan/cutting.cc
  plan/dtype.cc
  plan/encoding.cc
  plan/moves.cc
  plan/plan.cc
  plan/source.cc
  plan/stages.cc
  plan/table_schedule.cc
  plan/values.cc
  plan/work.cc
  spec/arranged_model.cc
  spec/digest.cc
  spec/initializer.cc
  spec/initializer_text.cc
  spec/layout.cc
  spec/lock.cc
  spec/manifest.cc
  spec/model.cc
  spec/selection.cc
  spec/spec_builder.cc
  spec/spec_reader.cc
  spec/task.cc
  spec/tensor_spec.cc
  syntax/expression.cc
  syntax/fields.cc
  syntax/name_filter.cc
  syntax/name_pattern.cc)
target_include_directories(sameseed_spec PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>"
  "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/sameseed>")
target_compile_features(sameseed_spec PUBLIC cxx_std_20)
target_link_libraries(sameseed_spec
  PUBLIC absl::flat_hash_map absl::flat_hash_set absl::function_ref
         absl::inlined_vector absl::span absl::statusor absl::str_format absl::strings
         absl::synchronization absl::time
  PRIVATE absl::cleanup OpenSSL::Crypto PkgConfig::SAMESEED_CORE_LIBS
          "$<BUILD_INTERFACE:nlohmann_json::nlohmann_json>")

add_library(sameseed_net STATIC net/address.cc net/credentials.cc)
target_link_libraries(sameseed_net PUBLIC sameseed_spec PRIVATE absl::cleanup OpenSSL::Crypto)

add_library(sameseed_backend STATIC
  backend/checksum.cc
  backend/cpu/amax.cc
  backend/cpu/cpu_backend.cc
  backend/cpu/gather.cc
  backend/cpu/scalar_kernels.cc
  backend/cpu/tile_reader.cc
  backend/cpu/vector_kernels.cc
  backend/gpu/cutting.cc
  backend/gpu/gpu_backend.cc
  backend/gpu/pools.cc
  backend/gpu/queue.cc
  backend/gpu/runtimes.cc
  backend/gpu/shipment.cc
  backend/raw_crc.cc)
target_link_libraries(sameseed_backend
  PUBLIC sameseed_spec
  PRIVATE PkgConfig::SAMESEED_CORE_LIBS ${CMAKE_DL_LIBS})
add_dependencies(sameseed_backend plugins)

file(READ format/known_answers.txt known_answers)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS format/known_answers.txt)
file(CONFIGURE OUTPUT known_answers.inc CONTENT "R\"answers(@known_answers@)answers\"\n" @ONLY)

add_library(sameseed_engine STATIC
  engine/batch.cc
  engine/cursor.cc
  engine/device_memory.cc
  engine/dispatcher.cc
  engine/engine.cc
  engine/exact_moments.cc
  engine/gathering.cc
  engine/gpu.cc
  engine/hardware.cc
  engine/known_answers.cc
  engine/look_ahead.cc
  engine/norms.cc
  engine/orthogonal.cc
  engine/parallel.cc
  engine/pipeline.cc
  engine/scale_window.cc
  engine/selftest.cc
  engine/statistics.cc
  engine/tables.cc)
target_include_directories(sameseed_engine PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
set_source_files_properties(backend/gpu/runtimes.cc engine/engine.cc PROPERTIES
  COMPILE_DEFINITIONS SAMESEED_VERSION="${PROJECT_VERSION}")
target_link_libraries(sameseed_engine
  PUBLIC sameseed_backend Threads::Threads
  PRIVATE OpenSSL::Crypto TBB::tbb)

add_library(sameseed_io STATIC
  io/checkpoint_folder.cc
  io/file_kind.cc
  io/npy.cc
  io/output_file.cc
  io/safetensors_read.cc
  io/safetensors_write.cc
  io/temporary_name.cc
  io/weight_reader.cc
  io/weight_writer.cc)
target_link_libraries(sameseed_io
  PUBLIC sameseed_spec
  PRIVATE "$<BUILD_INTERFACE:nlohmann_json::nlohmann_json>")

add_library(sameseed_library STATIC
  check/audit.cc
  check/compare.cc
  check/computed.cc
  check/expectation.cc
  check/explain.cc
  check/folders_model.cc
  check/inventory.cc
  check/model_or_files.cc
  check/reports.cc
  check/survey.cc
  check/surveyor.cc
  check/tiling.cc
  check/verdict.cc
  check/verify.cc
  library/generate.cc
  library/weights.cc
  write/complete.cc
  write/own_files.cc
  write/staged_folder.cc
  write/write.cc)
target_link_libraries(sameseed_library PUBLIC sameseed_engine sameseed_io PRIVATE TBB::tbb)

# Built by name, for other compilers and processors: it needs no test library.
add_executable(known_answers_check EXCLUDE_FROM_ALL ../tests/tools/known_answers_check.cc)
target_link_libraries(known_answers_check PRIVATE sameseed_engine)

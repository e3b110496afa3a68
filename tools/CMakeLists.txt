# Everything but the command line, so that tests can link it.
add_library(regloo_tools STATIC
  bench/bench.cc
  bench/benchmark.cc
  bench/gloo_benchmarks.cc
  bench/join.cc
  bench/layout.cc
  bench/measure.cc
  bench/native_benchmarks.cc
  bench/pattern.cc
  bench/report.cc
  bench/workload.cc
  doctor/doctor.cc
  doctor/json.cc
  doctor/probe.cc
  doctor/report.cc
  doctor/text.cc
  names.cc
  quantity.cc
  run/launch.cc
  run/output.cc
  run/rank.cc
  run/system.cc
  status/show.cc
  status/summary.cc
  store/serve.cc)
regloo_configure(regloo_tools)
regloo_use_precompiled(regloo_tools precompiled_standard)
target_include_directories(regloo_tools PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(regloo_tools PUBLIC nlohmann_json::nlohmann_json)
if(regloo_has_cuda)
  # The static runtime loads the driver on first use, so the command starts without one.
  target_sources(regloo_tools PRIVATE bench/cuda_benchmarks.cc bench/gpu_memory.cc)
  target_link_libraries(regloo_tools PRIVATE CUDA::cudart_static)
else()
  target_sources(regloo_tools PRIVATE bench/without_cuda.cc)
endif()

add_executable(regloo_cli main.cc)
regloo_configure(regloo_cli)
target_compile_definitions(regloo_cli PRIVATE REGLOO_VERSION="${PROJECT_VERSION}")
# Optimising CLI11 doubles the time to compile it and gains nothing.
target_compile_options(regloo_cli PRIVATE -O0)
target_link_libraries(regloo_cli PRIVATE regloo_tools regloo::regloo CLI11::CLI11)
set_target_properties(regloo_cli PROPERTIES
  OUTPUT_NAME regloo
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS regloo_cli)

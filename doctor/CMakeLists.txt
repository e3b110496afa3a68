target_sources(regloo_objects PRIVATE
  nics.cc
  cuda.cc
  doctor.cc
  ibverbs.cc
  libfabric.cc
  limits.cc
  machine.cc
  network.cc
  settings.cc
  shared_memory.cc
)

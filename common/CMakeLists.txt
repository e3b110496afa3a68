target_sources(regloo_objects PRIVATE
  errors.cc
  linux.cc
  logging.cc
  sysfs.cc
  utils.cc
)

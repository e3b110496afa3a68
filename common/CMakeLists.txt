target_sources(regloo_objects PRIVATE
  errors.cc
  logging.cc
)

target_sources(regloo_objects PRIVATE
  errors.cc
  settings.cc
  utils.cc
)

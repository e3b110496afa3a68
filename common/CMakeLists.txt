target_sources(regloo_objects PRIVATE
  errors.cc
  name_list.cc
  settings.cc
  utils.cc
)

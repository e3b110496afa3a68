# Gloo's names, for builds that look for those.

if(NOT PROJECT_IS_TOP_LEVEL AND NOT TARGET gloo)
  # Horovod sets definitions on this target to choose the C++ ABI. So it cannot be an alias, and
  # what is set on it must reach the sources.
  if(NOT GLOO_STATIC_OR_SHARED)
    set(GLOO_STATIC_OR_SHARED STATIC)
  endif()
  regloo_add_library(gloo ${GLOO_STATIC_OR_SHARED} EXCLUDE_FROM_ALL)
  target_compile_definitions(regloo_objects PRIVATE $<TARGET_PROPERTY:gloo,COMPILE_DEFINITIONS>)
  target_compile_options(regloo_objects PRIVATE $<TARGET_PROPERTY:gloo,COMPILE_OPTIONS>)

  # The CUDA classes are inline, so all that they add is the runtime.
  if(regloo_has_cuda AND NOT TARGET gloo_cuda)
    add_library(gloo_cuda INTERFACE)
    target_link_libraries(gloo_cuda INTERFACE gloo CUDA::cudart)
  endif()
endif()

if(NOT REGLOO_INSTALL OR NOT REGLOO_INSTALL_AS_GLOO)
  return()
endif()

# Links, not copies: a program that uses both names gets one library, under a soname that no real
# Gloo has.
function(regloo_install_link name original destination)
  file(CREATE_LINK ${original} ${regloo_generated_dir}/links/${name} SYMBOLIC)
  install(FILES ${regloo_generated_dir}/links/${name} DESTINATION ${destination} COMPONENT gloo)
endfunction()

file(MAKE_DIRECTORY ${regloo_generated_dir}/links)
get_target_property(type regloo TYPE)
set(suffix ${CMAKE_${type}_SUFFIX})
regloo_install_link(libgloo${suffix} libregloo${suffix} ${CMAKE_INSTALL_LIBDIR})
if(regloo_has_cuda)
  regloo_install_link(libgloo_cuda${suffix} libregloo${suffix} ${CMAKE_INSTALL_LIBDIR})
endif()
regloo_install_link(gloo regloo/gloo ${CMAKE_INSTALL_INCLUDEDIR})

# find_package(Gloo) reports the version of Gloo that gloo/config.h does.
set(gloo_package_dir ${CMAKE_INSTALL_DATADIR}/cmake/Gloo)
configure_package_config_file(cmake/GlooConfig.cmake.in ${regloo_generated_dir}/GlooConfig.cmake
  INSTALL_DESTINATION ${gloo_package_dir} PATH_VARS regloo_include_dir regloo_package_dir
  NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(${regloo_generated_dir}/GlooConfigVersion.cmake
                                 VERSION 0.5.0 COMPATIBILITY AnyNewerVersion)
install(FILES ${regloo_generated_dir}/GlooConfig.cmake
              ${regloo_generated_dir}/GlooConfigVersion.cmake
        DESTINATION ${gloo_package_dir} COMPONENT gloo)

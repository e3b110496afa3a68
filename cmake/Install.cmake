# The install rules. Every path is relative to the prefix, so the installed tree can be moved.

include(CMakePackageConfigHelpers)

# A folder of their own keeps the headers apart from those of a real Gloo in the same prefix.
set(regloo_include_dir ${CMAKE_INSTALL_INCLUDEDIR}/regloo)
set(regloo_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/regloo)
set(regloo_generated_dir ${PROJECT_BINARY_DIR}/package)

# The installed config.h describes this build with no help from the compiler's flags.
file(READ gloo/config.h config)
foreach(feature IN LISTS regloo_features)
  string(REPLACE "=" ";" feature ${feature})
  list(POP_FRONT feature name value)
  string(REPLACE "${name} 0" "${name} ${value}" config "${config}")
endforeach()
file(CONFIGURE OUTPUT ${regloo_generated_dir}/config.h CONTENT "${config}" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS gloo/config.h)
install(FILES ${regloo_generated_dir}/config.h DESTINATION ${regloo_include_dir}/gloo)
install(DIRECTORY gloo DESTINATION ${regloo_include_dir} FILES_MATCHING PATTERN "*.h"
        PATTERN config.h EXCLUDE)
install(FILES c/regloo.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS regloo EXPORT regloo
        INCLUDES DESTINATION ${regloo_include_dir} ${CMAKE_INSTALL_INCLUDEDIR})

# Programs that are defined from here on find the library beside them.
if(NOT DEFINED CMAKE_INSTALL_RPATH)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set(CMAKE_INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
endif()

# find_package(regloo)
install(EXPORT regloo NAMESPACE regloo:: FILE reglooTargets.cmake DESTINATION ${regloo_package_dir})
write_basic_package_version_file(${regloo_generated_dir}/reglooConfigVersion.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES cmake/reglooConfig.cmake ${regloo_generated_dir}/reglooConfigVersion.cmake
        DESTINATION ${regloo_package_dir})

# pkg-config regloo
set(pc_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pc_to_include ${pc_dir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(pc_rpath "")
if(BUILD_SHARED_LIBS AND NOT CMAKE_SKIP_RPATH AND NOT CMAKE_SKIP_INSTALL_RPATH)
  set(pc_rpath "-Wl,-rpath,\${libdir} ")
endif()
set(pc_dependencies "")
if(NOT BUILD_SHARED_LIBS)
  string(JOIN " " pc_dependencies ${regloo_redis_library} ${OPENSSL_LIBRARIES} -lstdc++ -lm "")
endif()
configure_file(cmake/regloo.pc.in ${regloo_generated_dir}/regloo.pc @ONLY)
install(FILES ${regloo_generated_dir}/regloo.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

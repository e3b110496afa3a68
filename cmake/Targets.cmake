# Gives a target the language level and the flags that the whole project shares.
function(regloo_configure target)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Werror=switch $<$<BOOL:${REGLOO_WERROR}>:-Werror>)
endfunction()

# Links regloo_objects into a library for users. Further arguments go to add_library.
function(regloo_add_library target)
  add_library(${target} ${ARGN} $<TARGET_OBJECTS:regloo_objects>)
  target_compile_features(${target} INTERFACE cxx_std_14)
  target_include_directories(${target} INTERFACE
                             "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR};${PROJECT_SOURCE_DIR}/c>")
  target_link_libraries(${target} PUBLIC Threads::Threads PRIVATE ${regloo_private_libraries})
  target_compile_definitions(${target} INTERFACE "$<BUILD_INTERFACE:${regloo_features}>")

  set(exports ${PROJECT_BINARY_DIR}/exports.map)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/exports.map.in ${exports} @ONLY)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
  if(NOT SKBUILD)  # A wheel holds no links, so there the library has one name.
    set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
  endif()
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports}
                      LINKER:-Bsymbolic-functions $<$<BOOL:${REGLOO_LTO}>:-flto=auto>)
  # The library's threads may outlive the plugin that loaded it, so dlclose must leave it in place.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete)
endfunction()

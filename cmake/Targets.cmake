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
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_link_libraries(${target} PUBLIC Threads::Threads PRIVATE ${regloo_private_libraries})
  target_compile_definitions(${target} INTERFACE "$<BUILD_INTERFACE:${regloo_features}>")

  # Until 1.0 a minor release may change the binary interface.
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  set_target_properties(${target} PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    LINK_DEPENDS ${exports})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports}
                      LINKER:-Bsymbolic-functions $<$<BOOL:${REGLOO_LTO}>:-flto=auto>)
  # The library's threads may outlive the plugin that loaded it, so dlclose must leave it in place.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete)
endfunction()

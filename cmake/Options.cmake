# Build options, and the flags that every target of the project shares.

option(BUILD_SHARED_LIBS "Build regloo as a shared library" ${PROJECT_IS_TOP_LEVEL})
option(BUILD_TESTING "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(REGLOO_WERROR "Treat compiler warnings as errors" OFF)
set(REGLOO_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as thread or address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)

function(regloo_configure target)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -Wall -Wextra $<$<BOOL:${REGLOO_WERROR}>:-Werror>)
endfunction()

if(REGLOO_SANITIZE)
  add_compile_options(-fsanitize=${REGLOO_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${REGLOO_SANITIZE})
endif()

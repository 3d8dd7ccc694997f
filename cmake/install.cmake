# The library's public face, and what is installed: into a prefix, a Debian package, or with SKBUILD a wheel, where
# the prefix is the Python package's own folder. No installed file names the prefix, so the whole can be moved.
include(CMakePackageConfigHelpers)
if(SKBUILD)
  set(CMAKE_INSTALL_LIBDIR lib)
endif()
include(GNUInstallDirs)

# Sets `variable` to the way from one of the prefix's folders to another.
function(trainrt_path_between variable from to)
  cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(ABSOLUTE_PATH to BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(RELATIVE_PATH to BASE_DIRECTORY ${from} OUTPUT_VARIABLE path)
  set(${variable} ${path} PARENT_SCOPE)
endfunction()

# ---- The library and the command ----

# The number in the soname. It rises when a program must be rebuilt, which scripts/abi finds out.
set(abi_version 1)
set(generated ${PROJECT_BINARY_DIR}/package)
# The library exports what the headers mark with TRAINRT_API, and nothing else.
set(version_script ${generated}/exports.map)
file(CONFIGURE OUTPUT ${version_script} CONTENT "TRAINRT_${abi_version} { global: trainrt_*; local: *; };\n")
set_target_properties(trainrt_library PROPERTIES
  SOVERSION ${abi_version} EXPORT_NAME trainrt LINK_DEPENDS ${version_script})
if(NOT SKBUILD) # a wheel holds each link as a copy
  set_target_properties(trainrt_library PROPERTIES VERSION ${PROJECT_VERSION})
endif()
target_link_options(trainrt_library PRIVATE LINKER:--version-script=${version_script})
add_library(trainrt::trainrt ALIAS trainrt_library)

# libtrainrt.so looks for the CUDA modules in its own folder.
set(binaries trainrt_cli)
if(TRAINRT_CUDA_FOUND)
  list(APPEND binaries trainrt_cuda trainrt_cuda_back_end)
  target_link_options(trainrt_cuda_back_end PRIVATE LINKER:--version-script=${version_script})
endif()
trainrt_path_between(libraries_from_programs ${CMAKE_INSTALL_BINDIR} ${CMAKE_INSTALL_LIBDIR})
set_target_properties(trainrt_cli PROPERTIES INSTALL_RPATH $ORIGIN/${libraries_from_programs})
set_target_properties(trainrt_library ${binaries} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS trainrt_library EXPORT trainrt INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS ${binaries} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/ TYPE INCLUDE FILES_MATCHING PATTERN *.h)

# ---- For CMake and pkg-config ----

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/trainrt)
install(EXPORT trainrt NAMESPACE trainrt:: FILE trainrt-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(${generated}/trainrt-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${generated}/trainrt-config-version.cmake DESTINATION ${package_folder})

trainrt_path_between(headers_from_libraries ${CMAKE_INSTALL_LIBDIR} ${CMAKE_INSTALL_INCLUDEDIR})
configure_file(cmake/trainrt.pc.in ${generated}/trainrt.pc @ONLY)
install(FILES ${generated}/trainrt.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# ---- The Python package, which reads where the library and the command are from paths.json ----

# Both folders are relative to the package's.
function(trainrt_write_paths file libraries programs)
  file(CONFIGURE OUTPUT ${file} CONTENT [[
{"library": "${libraries}/libtrainrt.so.${abi_version}", "command": "${programs}/trainrt"}
]])
endfunction()

add_subdirectory(python)

if(SKBUILD)
  set(python_folder .)
else()
  set(TRAINRT_INSTALL_PYTHONDIR lib/python3/dist-packages CACHE STRING "Where the Python package is installed")
  set(python_folder ${TRAINRT_INSTALL_PYTHONDIR}/trainrt)
  install(DIRECTORY python/trainrt/ DESTINATION ${python_folder} PATTERN __pycache__ EXCLUDE)
endif()
trainrt_path_between(libraries_from_python ${python_folder} ${CMAKE_INSTALL_LIBDIR})
trainrt_path_between(programs_from_python ${python_folder} ${CMAKE_INSTALL_BINDIR})
trainrt_write_paths(${generated}/paths.json ${libraries_from_python} ${programs_from_python})
install(FILES ${generated}/paths.json ${PROJECT_BINARY_DIR}/python/trainrt/_bindings.py DESTINATION ${python_folder})

# ---- For people ----

if(SKBUILD)
  set(share ${SKBUILD_DATA_DIR}/share)
  set(manuals ${share}/man)
else()
  set(share ${CMAKE_INSTALL_DATADIR})
  set(manuals ${CMAKE_INSTALL_MANDIR})
endif()
if(TARGET trainrt_manual)
  set(made ${PROJECT_BINARY_DIR}/cli/manual)
  install(FILES ${made}/trainrt.man DESTINATION ${manuals}/man1 RENAME trainrt.1)
  install(FILES ${made}/trainrt.bash DESTINATION ${share}/bash-completion/completions RENAME trainrt)
  install(FILES ${made}/trainrt.zsh DESTINATION ${share}/zsh/vendor-completions RENAME _trainrt)
  install(FILES ${made}/trainrt.fish DESTINATION ${share}/fish/vendor_completions.d)
endif()
install(FILES README.md CHANGELOG.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE PATTERN build EXCLUDE)

# ---- `cpack` makes a Debian package ----

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The trainrt authors")
set(CPACK_PACKAGE_DESCRIPTION "trainrt trains neural networks within a hard memory budget, by swapping and\n\
recomputing tensors. This package has the command, the C library with its\nheaders, and the Python package.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "python3-jinja2, python3-numpy")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libdlpack-dev")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
if(PROJECT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  include(CPack)
endif()

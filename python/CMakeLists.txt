# Puts the package together in the build folder, where PYTHONPATH=build/python finds it: its sources, the bindings
# that are made from the public headers, and paths.json, which says where the library and the command are.

# Sets `variable` to the first Python that can import `modules`. A virtual environment's python3 comes first on the
# path, but does not see the system's packages.
function(trainrt_find_python variable modules package)
  foreach(candidate IN ITEMS ${Python_EXECUTABLE} python3 /usr/bin/python3)
    if(NOT ${variable})
      execute_process(COMMAND ${candidate} -c "import sys, ${modules}; print(sys.executable, end='')"
                      OUTPUT_VARIABLE ${variable} ERROR_QUIET)
    endif()
  endforeach()
  if(NOT ${variable})
    message(FATAL_ERROR "trainrt needs a Python that can import ${modules}. On Debian or Ubuntu, run scripts/setup, "
                        "or:\n  sudo apt-get install ${package}\nElsewhere, name such a Python in Python_EXECUTABLE.")
  endif()
  set(${variable} ${${variable}} PARENT_SCOPE)
endfunction()

trainrt_find_python(generator_python pycparser python3-pycparser)
set(package ${CMAKE_CURRENT_BINARY_DIR}/trainrt)
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*.h)
add_custom_command(OUTPUT ${package}/_bindings.py DEPENDS generate_bindings.py ${headers} VERBATIM
  COMMAND ${generator_python} ${CMAKE_CURRENT_SOURCE_DIR}/generate_bindings.py ${package}/_bindings.py
          ${CMAKE_C_COMPILER} -I${DLPACK_INCLUDE_DIR} -- ${headers})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} trainrt/*.py trainrt/py.typed)
set(copies)
foreach(source IN LISTS sources)
  list(APPEND copies ${CMAKE_CURRENT_BINARY_DIR}/${source})
  add_custom_command(OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${source} DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${source} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${CMAKE_CURRENT_BINARY_DIR}/${source})
endforeach()

trainrt_write_paths(${package}/paths.json ../.. ../..)
add_custom_target(trainrt_python ALL DEPENDS ${package}/_bindings.py ${copies})
add_dependencies(trainrt_python trainrt_library trainrt_cli)

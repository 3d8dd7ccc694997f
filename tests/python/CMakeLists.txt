# The package, from the build folder. scripts/test-install runs the tests that need PyTorch as well. A Python that
# was built without the sanitizers cannot load a library that has them.
if(TRAINRT_SANITIZE)
  return()
endif()
trainrt_find_python(testing_python "jinja2, numpy, pytest" "python3-jinja2 python3-numpy python3-pytest")
add_test(NAME python WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMAND ${testing_python} -B -m pytest --quiet -p no:cacheprovider
          --ignore test_torch.py -k "not pytorch")
set_tests_properties(python PROPERTIES
  ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;OMP_WAIT_POLICY=passive" TIMEOUT 900)

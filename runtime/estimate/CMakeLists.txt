pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

target_sources(trainrt_runtime PRIVATE
  calibration.c machine.c machine_device.c machine_file.c machine_table.c study.c study_api.c)
target_link_libraries(trainrt_runtime PRIVATE PkgConfig::JANSSON)

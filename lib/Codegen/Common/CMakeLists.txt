kiln_add_library(KilnCodegenCommon KilnSupport KilnTarget)
# Host code follows the runtime's ABI header.
target_include_directories(KilnCodegenCommon PUBLIC
  ${PROJECT_SOURCE_DIR}/runtime/include)

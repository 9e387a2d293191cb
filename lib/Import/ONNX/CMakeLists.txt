find_package(Protobuf REQUIRED)

# The generated reader is a library of its own, out of reach of our warnings.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/Format.pb)
add_custom_command(OUTPUT ${generated}.cc ${generated}.h
  COMMAND protobuf::protoc --cpp_out=${CMAKE_CURRENT_BINARY_DIR}
    -I${CMAKE_CURRENT_SOURCE_DIR} Format.proto
  DEPENDS Format.proto
  COMMENT "Generating the ONNX reader")
add_custom_target(KilnONNXFormatGenerated DEPENDS ${generated}.h)
add_dependencies(KilnGenerated KilnONNXFormatGenerated)
add_library(KilnONNXFormat STATIC ${generated}.cc)
add_dependencies(KilnONNXFormat KilnONNXFormatGenerated)
target_include_directories(KilnONNXFormat SYSTEM PUBLIC
  ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(KilnONNXFormat PUBLIC protobuf::libprotobuf-lite)

kiln_add_library(KilnImportONNX KilnBuilder KilnONNXFormat)

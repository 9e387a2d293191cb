# Writes OUTPUT, a C++ file whose kiln::FUNCTION() gives the bytes of INPUT.

file(READ ${INPUT} bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(WRITE ${OUTPUT} "#include <string_view>
namespace kiln {
std::string_view ${FUNCTION}() {
  static const unsigned char bytes[] = {${bytes}};
  return {reinterpret_cast<const char *>(bytes), sizeof(bytes)};
}
}
")

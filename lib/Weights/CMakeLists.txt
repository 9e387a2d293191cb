find_package(ZLIB REQUIRED)
kiln_add_library(KilnWeights KilnSupport ZLIB::ZLIB)

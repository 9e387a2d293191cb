//===- HeaderTest.cpp - Compares driver.h with the toolkit's cuda.h -------===//

#include "cuda/driver.h"

#include <gtest/gtest.h>

#ifndef KILN_CUDA_HEADER
TEST(DriverHeader, MatchesTheToolkit) {
  GTEST_SKIP() << "the CUDA toolkit is not installed";
}
#else

// This declares every version of each function under its own symbol.
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>

#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <type_traits>

/// Spells a type with the toolkit's records, and with `int` for enumerations.
template <typename T>
struct Theirs {
  using Type = T;
};
template <typename T>
struct Theirs<T *> {
  using Type = Theirs<T>::Type *;
};
template <typename T>
struct Theirs<const T> {
  using Type = const Theirs<T>::Type;
};
template <typename T>
  requires std::is_enum_v<T>
struct Theirs<T> {
  static_assert(sizeof(T) == sizeof(int));
  using Type = int;
};
template <typename Result, typename... Parameters>
struct Theirs<Result(Parameters...)> {
  using Type = Theirs<Result>::Type(typename Theirs<Parameters>::Type...);
};
template <>
struct Theirs<kiln_cu_kernel_node> {
  using Type = CUDA_KERNEL_NODE_PARAMS_v1;
};
template <>
struct Theirs<kiln_cu_copy_node> {
  using Type = CUDA_MEMCPY3D;
};

TEST(DriverHeader, HasTheToolkitsPrototypes) {
#define COMPARE(name, symbol, parameters)                                      \
  EXPECT_TRUE((std::is_same_v<Theirs<decltype(kiln_cu_driver::name)>::Type,    \
                              Theirs<decltype(&::symbol)>::Type>))             \
      << #symbol;
  KILN_CU_FUNCTIONS(COMPARE)
#undef COMPARE
}

TEST(DriverHeader, HasTheToolkitsConstants) {
#define COMPARE(name, value) EXPECT_EQ(int(KILN_##name), int(name)) << #name;
  KILN_CU_CONSTANTS(COMPARE)
#undef COMPARE
}

TEST(DriverHeader, HasTheToolkitsLayouts) {
#define COMPARE(ours, theirs)                                                  \
  EXPECT_EQ(offsetof(Record, ours), offsetof(Theirs<Record>::Type, theirs))
  {
    using Record = kiln_cu_kernel_node;
    EXPECT_EQ(sizeof(Record), sizeof(Theirs<Record>::Type));
    COMPARE(function, func);
    COMPARE(grid, gridDimX);
    COMPARE(block, blockDimX);
    COMPARE(shared_bytes, sharedMemBytes);
    COMPARE(arguments, kernelParams);
    COMPARE(extra, extra);
  }
  using Record = kiln_cu_copy_node;
  EXPECT_EQ(sizeof(Record), sizeof(Theirs<Record>::Type));
  COMPARE(source.memory_type, srcMemoryType);
  COMPARE(source.device, srcDevice);
  COMPARE(target.memory_type, dstMemoryType);
  COMPARE(target.device, dstDevice);
  COMPARE(bytes, WidthInBytes);
  COMPARE(height, Height);
  COMPARE(depth, Depth);
#undef COMPARE
}

/// The header renames a function to its latest symbol with a macro.
TEST(DriverHeader, NamesTheLatestSymbols) {
  std::map<std::string, std::string> latest;
  std::ifstream header(KILN_CUDA_HEADER);
  for (std::string line; std::getline(header, line);) {
    std::string directive, name, text;
    std::istringstream(line) >> directive >> name >> text;
    size_t start = text.find("cu");
    if (directive == "#define" && start != std::string::npos)
      latest.emplace(name, text.substr(start, text.find(')') - start));
  }
  ASSERT_EQ(latest["cuMemAlloc"], "cuMemAlloc_v2");

  // Their successors came after CUDA 11.0.
  const std::set<std::string> older = {"cuGraphAddKernelNode",
                                       "cuGraphInstantiate_v2"};
#define NAME(name, symbol, parameters) #symbol,
  for (std::string symbol : {KILN_CU_FUNCTIONS(NAME)}) {
    std::string base = symbol.substr(0, symbol.find('_'));
    if (!older.contains(symbol))
      EXPECT_EQ(symbol, latest.emplace(base, base).first->second);
  }
#undef NAME
}

#endif

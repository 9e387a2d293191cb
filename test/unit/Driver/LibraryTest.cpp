//===- LibraryTest.cpp - From LLVM IR to a call ---------------------------===//
//
// The entry is written by hand, so that a failure here is not a generator's.
//
//===----------------------------------------------------------------------===//

#include "kiln/Driver/Library.h"

#include "../Scratch.h"
#include "kiln/Emit/Interface.h"
#include "kiln/Emit/Link.h"
#include "kiln/Emit/MachineCode.h"

#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/Support/SourceMgr.h"

#include <cmath>
#include <dlfcn.h>

using namespace kiln;

/// y[i] = sin(x[i]) + table[0], for x and y of shape [n].
static constexpr llvm::StringLiteral kEntry = R"(
declare float @sinf(float)

define i32 @run.plan(ptr %context, ptr %dims, ptr %sizes) {
  %n = load i64, ptr %dims
  %a = insertvalue [3 x i64] [i64 128, i64 0, i64 0], i64 %n, 1
  %b = insertvalue [3 x i64] %a, i64 %n, 2
  store [3 x i64] %b, ptr %sizes
  ret i32 0
}

define i32 @run.run(ptr %context, ptr %dims, ptr %in, ptr %out, ptr %work) {
start:
  %n = load i64, ptr %dims
  %x = load ptr, ptr %in
  %y = load ptr, ptr %out
  br label %loop
loop:
  %i = phi i64 [0, %start], [%next, %loop]
  %from = getelementptr float, ptr %x, i64 %i
  %to = getelementptr float, ptr %y, i64 %i
  %value = load float, ptr %from
  %sine = call float @sinf(float %value)
  %byte = load volatile i8, ptr @table
  %offset = uitofp i8 %byte to float
  %sum = fadd float %sine, %offset
  store float %sum, ptr %to
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret i32 0
}
)";

namespace {
class Emitted : public ScratchTest {
protected:
  std::string emit(CodeFormat format, StringRef triple = "") {
    Target target = llvm::cantFail(Target::get(triple, ""));
    llvm::LLVMContext context;
    llvm::SMDiagnostic diagnostic;
    std::unique_ptr<llvm::Module> module =
        llvm::parseAssemblyString(("@table = constant [4096 x i8] c\"" +
                                   std::string(4096, 'A') + "\"" + kEntry)
                                      .str(),
                                  diagnostic, context);
    Dim n = Dim::symbol("row count");
    Signature entry = {"run",
                       {"row count"},
                       {{"x", DType::F32, {n}}},
                       {{"y", DType::F32, {n}}}};
    addInterface(*module, "wave", entry, target);
    llvm::cantFail(optimize(*module, target));
    llvm::SmallString<0> bytes;
    llvm::raw_svector_ostream os(bytes);
    writeCode(*module, target, format, os);
    return bytes.str().str();
  }

  std::string link() {
    EXPECT_TRUE(succeeds(linkSharedLibrary(
        write("wave.o", emit(CodeFormat::Object)), path("wave.so"))));
    return path("wave.so");
  }
};
} // namespace

TEST_F(Emitted, TheDescriptorIsWhatTheRuntimeReads) {
  std::unique_ptr<Library> library =
      llvm::cantFail(Library::open(link(), "", /*threads=*/3));
  EXPECT_EQ(library->getThreadCount(), 3);
  EXPECT_EQ(llvm::cantFail(library->getWorkspaceSize({2})), 128);

  Tensor x = Tensor::fromValues<float>(DType::F32, {2}, {0, 1});
  ASSERT_TRUE(succeeds(library->prepare(
      llvm::cantFail(bindArguments(library->getSignature(), {{"x", x}})))));
  ASSERT_TRUE(succeeds(library->call()));
  EXPECT_EQ(library->getOutputs()[0].getValues<float>().vec(),
            (std::vector<float>{'A', 'A' + std::sin(1.0f)}));
}

TEST_F(Emitted, TheTypedFunctionPassesItsArgumentsOn) {
  void *handle = dlopen(link().c_str(), RTLD_NOW);
  ASSERT_TRUE(handle) << dlerror();
  auto create =
      reinterpret_cast<decltype(&kiln_create)>(dlsym(handle, "kiln_create"));
  auto destroy =
      reinterpret_cast<decltype(&kiln_destroy)>(dlsym(handle, "kiln_destroy"));
  auto run = reinterpret_cast<int (*)(kiln_instance *, int64_t, const float *,
                                      float *)>(dlsym(handle, "wave_run"));
  EXPECT_FALSE(dlsym(handle, "run.run") || dlsym(handle, "table"));

  kiln_instance *instance = nullptr;
  ASSERT_EQ(create(static_cast<kiln_model *>(dlsym(handle, "wave_model")),
                   nullptr, &instance),
            KILN_OK);
  float x = 0, y = 0;
  EXPECT_EQ(run(instance, 1, &x, &y), KILN_OK);
  EXPECT_EQ(y, 'A');
  EXPECT_EQ(run(instance, -1, &x, &y), KILN_INVALID_ARGUMENT);
  EXPECT_EQ(run(nullptr, 1, &x, &y), KILN_INVALID_ARGUMENT);
  destroy(instance);
  dlclose(handle);
}

TEST_F(Emitted, TextLeavesWeightsOut) {
  for (const char *triple : {"x86_64-linux-gnu", "aarch64-linux-gnu"}) {
    for (CodeFormat format : {CodeFormat::LLVM, CodeFormat::Assembly}) {
      std::string text = emit(format, triple);
      EXPECT_TRUE(StringRef(text).contains("wave_run"));
      EXPECT_LT(text.size(), 8192u);
      EXPECT_FALSE(StringRef(text).contains("AAAA"));
    }
  }
}

TEST_F(Emitted, ALibraryThatIsCutShortIsNotLoaded) {
  link();
  std::string whole = read("wave.so");
  EXPECT_TRUE(failsWith(
      Library::open(write("cut.so", whole.substr(0, whole.size() / 2)), "", 1),
      "cut short"));
  EXPECT_TRUE(failsWith(Library::open(path("wave.so"), "other", 1), "'wave'"));
}

TEST(ModelName, ComesFromTheStem) {
  EXPECT_EQ(getDefaultModelName("out/resnet-50.v2.o"), "resnet_50_v2");
  EXPECT_EQ(getDefaultModelName("3d.so"), "_3d");
  EXPECT_EQ(getDefaultModelName("größe.o"), "gr__e");
  EXPECT_TRUE(succeeds(checkModelName("kilnish")));
  EXPECT_TRUE(failsWith(checkModelName("kiln_x"), "reserved"));
  EXPECT_TRUE(failsWith(checkModelName("a-b"), "C identifier"));
}

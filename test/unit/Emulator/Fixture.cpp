//===- Fixture.cpp - A fresh emulator, and kernels written in LLVM IR -----===//

#include "Fixture.h"

#include "kiln/Codegen/Emulation/Emulate.h"
#include "kiln/Emit/Link.h"
#include "kiln/Emit/MachineCode.h"

#include "llvm/AsmParser/Parser.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Target/TargetMachine.h"

#include <dlfcn.h>

namespace kiln::emulator {

testing::AssertionResult gives(Result actual, Result expected,
                               StringRef phrase) {
  const char *name = "", *text = "";
  cuGetErrorName(actual, &name);
  cuGetErrorString(actual, &text);
  return testing::AssertionResult(actual == expected &&
                                  StringRef(text).contains(phrase))
         << name << ": " << text;
}

void EmulatorTest::SetUp() {
  ScratchTest::SetUp();
  start();
}

void EmulatorTest::TearDown() {
  configure({});
  ScratchTest::TearDown();
}

void EmulatorTest::configure(
    const std::map<std::string, std::string> &settings) {
  for (const auto &[name, value] : std::exchange(variables, settings))
    unsetenv(("KILN_EMULATOR_" + name).c_str());
  for (const auto &[name, value] : settings)
    setenv(("KILN_EMULATOR_" + name).c_str(), value.c_str(), /*replace=*/1);
  kilnEmulatorReset();
}

void EmulatorTest::start(const std::map<std::string, std::string> &settings) {
  configure(settings);
  EXPECT_OK(cuInit(0));
  context = enter(0);
}

ContextHandle EmulatorTest::enter(int gpu) {
  ContextHandle handle{};
  EXPECT_OK(cuDevicePrimaryCtxRetain(&handle, gpu));
  EXPECT_OK(cuCtxSetCurrent(handle));
  return handle;
}

StreamHandle EmulatorTest::makeStream(unsigned flags) {
  StreamHandle stream{};
  EXPECT_OK(cuStreamCreate(&stream, flags));
  return stream;
}

EventHandle EmulatorTest::makeEvent(unsigned flags) {
  EventHandle event{};
  EXPECT_OK(cuEventCreate(&event, flags));
  return event;
}

Address EmulatorTest::allocate(size_t bytes) {
  Address address = 0;
  EXPECT_OK(cuMemAlloc_v2(&address, bytes));
  return address;
}

static constexpr llvm::StringLiteral kPrologue = R"(
define ptx_kernel void @k(ptr addrspace(1) %out, ptr addrspace(1) %in) {
entry:
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %b = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %threads = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %first = mul i32 %b, %threads
  %index = add i32 %first, %t
  %mine = getelementptr i32, ptr addrspace(1) %out, i32 %index
)";

Expected<const void *> EmulatorTest::compile(StringRef body, StringRef globals,
                                             StringRef cpu) {
  llvm::LLVMContext codeContext;
  llvm::SMDiagnostic diagnostic;
  DeviceCode code{llvm::parseAssemblyString(
                      (globals + kPrologue + body + "\nret void }").str(),
                      diagnostic, codeContext),
                  {{"k", 0, 0}}};
  if (!code.module)
    return makeError(diagnostic.getMessage() + ": " +
                     diagnostic.getLineContents());

  Target target = llvm::cantFail(Target::get("", cpu));
  llvm::Module host("host", codeContext);
  host.setTargetTriple(llvm::Triple(target.triple));
  host.setDataLayout(target.createMachine()->createDataLayout());
  Expected<llvm::Constant *> image =
      linkForEmulation(code, llvm::cantFail(GPUTarget::get("sm_80")), host);
  if (!image)
    return image.takeError();
  host.insertGlobalVariable(new llvm::GlobalVariable(
      (*image)->getType(), /*isConstant=*/true,
      llvm::GlobalValue::ExternalLinkage, *image, "image"));
  if (Error error = optimize(host, target))
    return error;
  llvm::SmallString<0> object;
  llvm::raw_svector_ostream os(object);
  writeCode(host, target, CodeFormat::Object, os);

  static int count = 0;
  std::string library = path("k" + std::to_string(++count) + ".so");
  if (Error error = linkSharedLibrary(write("k.o", object), library))
    return error;
  void *handle = dlopen(library.c_str(), RTLD_NOW);
  if (!handle)
    return makeError(dlerror());
  return *static_cast<const void **>(dlsym(handle, "image"));
}

FunctionHandle EmulatorTest::load(StringRef body, StringRef globals,
                                  StringRef cpu) {
  const void *image = nullptr;
  EXPECT_TRUE(succeeds(compile(body, globals, cpu).moveInto(image)));
  FunctionHandle function{};
  EXPECT_OK(cuModuleLoadData(&module, image));
  EXPECT_OK(cuModuleGetFunction(&function, module, "k"));
  return function;
}

Result EmulatorTest::launch(FunctionHandle function, Shape shape, Address out,
                            Address in, StreamHandle stream) {
  void *arguments[] = {&out, &in};
  return cuLaunchKernel(function, shape.blocks, 1, 1, shape.threads, 1, 1,
                        shape.sharedBytes, stream, arguments, nullptr);
}

Result EmulatorTest::run(FunctionHandle function, Shape shape, Address out,
                         Address in) {
  Result result = launch(function, shape, out, in);
  return result == Result::Success ? cuCtxSynchronize() : result;
}

int64_t EmulatorTest::getReported(StringRef path) {
  llvm::json::Value report =
      llvm::cantFail(llvm::json::parse(kilnEmulatorReport()));
  const llvm::json::Value *value = &report;
  for (StringRef key : llvm::split(path, '/')) {
    const llvm::json::Array *array = value->getAsArray();
    if (size_t index = 0; array && !key.getAsInteger(10, index))
      value = index < array->size() ? &(*array)[index] : nullptr;
    else
      value = value->getAsObject()->get(key);
    if (!value)
      return -1;
  }
  if (std::optional<bool> flag = value->getAsBoolean())
    return *flag;
  return value->getAsInteger().value_or(-1);
}

} // namespace kiln::emulator

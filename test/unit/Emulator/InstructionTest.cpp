//===- InstructionTest.cpp - What instructions compute --------------------===//

#include "Fixture.h"

#include "kiln/Target/Target.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/FormatVariadic.h"

#include <bit>

using namespace kiln;
using namespace kiln::emulator;
using llvm::APFloat;
using llvm::formatv;
using testing::Each;

namespace {
class Instructions : public EmulatorTest {
protected:
  /// Each thread's %v, of type T.
  template <typename T = int32_t>
  std::vector<T> evaluate(const Twine &code, unsigned threads = 32) {
    Address out = allocate(4 * threads);
    StringRef type = std::is_integral_v<T> ? "i32" : "float";
    EXPECT_OK(run(
        load((code + "\nstore " + type + " %v, ptr addrspace(1) %mine").str(),
             "declare float @__nv_erff(float)"),
        {1, threads}, out));
    return download<T>(out, threads);
  }

  void checkMultiply(StringRef name, const llvm::fltSemantics &type);
};
} // namespace

static std::vector<int32_t> forEachLane(function_ref<int(int)> get) {
  std::vector<int32_t> values(32);
  for (int lane = 0; lane < 32; ++lane)
    values[lane] = get(lane);
  return values;
}

TEST_F(Instructions, Shuffles) {
  auto shuffle = [&](StringRef mode, int offset, int bounds) {
    return evaluate(formatv("%v = call i32 @llvm.nvvm.shfl.sync.{0}.i32("
                            "i32 -1, i32 %t, i32 {1}, i32 {2})",
                            mode, offset, bounds));
  };
  EXPECT_EQ(shuffle("bfly", 5, 31), forEachLane([](int i) { return i ^ 5; }));
  EXPECT_EQ(shuffle("up", 3, 0),
            forEachLane([](int i) { return i < 3 ? i : i - 3; }));
  // In segments of 8 lanes.
  EXPECT_EQ(shuffle("down", 3, 0x181f),
            forEachLane([](int i) { return i % 8 < 5 ? i + 3 : i; }));
  EXPECT_EQ(shuffle("idx", 10, 0x181f),
            forEachLane([](int i) { return i / 8 * 8 + 2; }));
}

TEST_F(Instructions, Votes) {
  EXPECT_THAT(evaluate(R"(%p = icmp ult i32 %t, 3
    %v = call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, i1 %p))"),
              Each(7));
  EXPECT_THAT(evaluate(R"(%p = icmp ult i32 %t, 3
    %any = call i1 @llvm.nvvm.vote.any.sync(i32 -1, i1 %p)
    %all = call i1 @llvm.nvvm.vote.all.sync(i32 -1, i1 %p)
    %some = xor i1 %any, %all
    %v = zext i1 %some to i32)"),
              Each(1));
  EXPECT_THAT(evaluate(R"(%p = icmp ult i32 %t, 40
    %v = call i32 @llvm.nvvm.barrier.cta.red.popc.aligned.all(i32 0, i1 %p))",
                       70),
              Each(40));
}

TEST_F(Instructions, Arithmetic) {
  auto call = [&](StringRef callee, StringRef operands) {
    return evaluate<float>("%v = call float @" + callee + "(" + operands + ")",
                           1)[0];
  };
  EXPECT_EQ(call("__nv_erff", "float 0.5"), std::erf(0.5f));
  EXPECT_EQ(call("llvm.nvvm.ex2.approx.f32", "float -130.0"), 0x1p-130f);
  EXPECT_EQ(call("llvm.nvvm.ex2.approx.ftz.f32", "float -130.0"), 0);
  EXPECT_EQ(call("llvm.nvvm.lg2.approx.f", "float 8.0"), 3);
  EXPECT_EQ(call("llvm.nvvm.rsqrt.approx.f", "float 4.0"), 0.5);
  // The manual gives zero for a divisor above 2^126.
  EXPECT_EQ(call("llvm.nvvm.div.approx.f",
                 "float 0x47E0000000000000, float 0x47E0000000000000"),
            0);
  // 1 + 2^-11 is a tie, which goes away from zero.
  EXPECT_EQ(std::bit_cast<float>(evaluate(
                "%v = call i32 @llvm.nvvm.f2tf32.rna(float 1.00048828125)")[0]),
            1 + 0x1p-10f);
}

TEST_F(Instructions, AnUnknownOneIsAnError) {
  EXPECT_TRUE(failsWith(
      compile("%v = call i32 @llvm.nvvm.read.ptx.sreg.smid()"),
      "kernel k cannot be emulated, which is a bug in kiln: it has a call to "
      "llvm.nvvm.read.ptx.sreg.smid"));
  EXPECT_TRUE(failsWith(compile(R"(call void asm "brkpt;", ""())"),
                        "the inline PTX 'brkpt;'"));
}

static APFloat convert(APFloat value, const llvm::fltSemantics &type) {
  bool losesInfo = false;
  value.convert(type, APFloat::rmNearestTiesToEven, &losesInfo);
  return value;
}

TEST_F(Instructions, ConvertsHalvesOnAnyCPU) {
  // Floats whose low bits make ties in both formats, and their neighbours.
  std::vector<float> values;
  for (uint32_t high = 0; high < 1 << 16; high += 7)
    for (uint32_t low : {0x0, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0xf000})
      values.push_back(std::bit_cast<float>(high << 16 | low));
  values.push_back(INFINITY);
  Address in = upload(values), out = allocate(4 * values.size());
  StringRef cpu = llvm::cantFail(Target::get("", "")).getBaselineCPU();
  for (auto [name, type] : {std::pair("half", &APFloat::IEEEhalf()),
                            {"bfloat", &APFloat::BFloat()}}) {
    EXPECT_OK(run(load(formatv(R"(
      %at = getelementptr float, ptr addrspace(1) %in, i32 %index
      %x = load float, ptr addrspace(1) %at
      %narrow = fptrunc float %x to {0}
      %wide = fpext {0} %narrow to float
      store float %wide, ptr addrspace(1) %mine)",
                               name)
                           .str(),
                       "", cpu),
                  {unsigned(values.size()), 1}, out, in));
    for (auto [x, y] : llvm::zip(values, download<float>(out, values.size())))
      ASSERT_THAT(y, testing::NanSensitiveFloatNear(
                         convert(APFloat(x), *type).convertToFloat(), 0))
          << name << " " << x;
  }
}

/// Multiplies A, which is 16 rows of 32 bytes, by B, which is as many bytes in
/// its 8 columns. Where each lane gets its address is the kernel's own choice,
/// so the product is right only if `ldmatrix` and `mma` agree with the manual.
static constexpr const char *kMultiply = R"(
  %from = getelementptr [24 x i8], ptr addrspace(1) %in, i32 %t
  %to = getelementptr [24 x i8], ptr addrspace(3) @s, i32 %t
  %bytes = load <3 x i64>, ptr addrspace(1) %from, align 8
  store <3 x i64> %bytes, ptr addrspace(3) %to, align 8
  call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %aRow = urem i32 %t, 16
  %aHalf = udiv i32 %t, 16
  %aAt = getelementptr [2 x i128], ptr addrspace(3) @s, i32 %aRow, i32 %aHalf
  %bRow = urem i32 %t, 8
  %bHalf = udiv i32 %t, 8
  %bStart = getelementptr i8, ptr addrspace(3) @s, i32 512
  %byColumns = getelementptr [2 x i128], ptr addrspace(3) %bStart, i32 %bRow, i32 %bHalf
  %byRows = getelementptr i128, ptr addrspace(3) %bStart, i32 %t
  %A = call {{i32, i32, i32, i32}
      @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.b16.p3(ptr addrspace(3) %aAt)
  %B = call {{i32, i32}
      @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x2{0}.b16.p3(ptr addrspace(3) %{1})
  {2}
  %D = call {{float, float, float, float} @llvm.nvvm.mma.{3}({4}
      float 1.0, float 1.0, float 1.0, float 1.0)
  %slot = getelementptr [4 x float], ptr addrspace(1) %out, i32 %t
  store {{float, float, float, float} %D, ptr addrspace(1) %slot)";

void Instructions::checkMultiply(StringRef name,
                                 const llvm::fltSemantics &type) {
  bool isWide = &type == &APFloat::IEEEsingle();
  int depth = isWide ? 8 : 16;
  auto a = [](int row, int k) { return (row * 7 + k * k) % 23 - 11; };
  auto b = [](int k, int column) { return (column * column + 5 * k) % 19 - 9; };
  std::vector<uint16_t> input;
  auto append = [&](int number) {
    uint64_t bits =
        convert(APFloat(float(number)), type).bitcastToAPInt().getZExtValue();
    input.push_back(bits);
    if (isWide)
      input.push_back(bits >> 16);
  };
  for (int i = 0; i < 16 * depth; ++i)
    append(a(i / depth, i % depth));
  // Only 16-bit elements can be transposed.
  for (int i = 0; i < 8 * depth; ++i)
    append(isWide ? b(i % depth, i / depth) : b(i / 8, i % 8));

  StringRef operandType = &type == &APFloat::IEEEhalf() ? "<2 x half>" : "i32";
  std::string unpack, operands;
  for (int i = 0; i < 6; ++i) {
    unpack += formatv("%r{0} = extractvalue {1}, {2}\n"
                      "%x{0} = bitcast i32 %r{0} to {3}\n",
                      i, i < 4 ? "{i32, i32, i32, i32} %A" : "{i32, i32} %B",
                      i % 4, operandType);
    operands += formatv("{0} %x{1}, ", operandType, i);
  }
  Address out = allocate(512);
  EXPECT_OK(
      run(load(formatv(kMultiply, isWide ? "" : ".trans",
                       isWide ? "byColumns" : "byRows", unpack, name, operands)
                   .str(),
               "@s = addrspace(3) global [768 x i8] undef, align 16"),
          {}, out, upload(input)));

  for (auto [i, actual] : llvm::enumerate(download<float>(out, 128))) {
    int lane = i / 4, row = lane / 4 + (i & 2 ? 8 : 0);
    int column = lane % 4 * 2 + i % 2, sum = 1;
    for (int k = 0; k < depth; ++k)
      sum += a(row, k) * b(k, column);
    ASSERT_EQ(actual, sum) << name.str() << " at " << row << ", " << column;
  }
}

TEST_F(Instructions, TensorCores) {
  checkMultiply("m16n8k16.row.col.f32.f32", APFloat::IEEEhalf());
  checkMultiply("m16n8k16.row.col.bf16", APFloat::BFloat());
  checkMultiply("m16n8k8.row.col.tf32", APFloat::IEEEsingle());
}

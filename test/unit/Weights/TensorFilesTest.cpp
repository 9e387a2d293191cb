//===- TensorFilesTest.cpp - Tensors in files -----------------------------===//
//
// Files that NumPy itself wrote are read in test/e2e/test_cli_files.py.
//
//===----------------------------------------------------------------------===//

#include "kiln/Weights/TensorFiles.h"

#include "../Scratch.h"

#include "llvm/Support/raw_ostream.h"

#include <zlib.h>

using namespace kiln;
using namespace std::string_literals;
using TensorFiles = ScratchTest;

static std::string littleEndian(uint64_t value, int width) {
  std::string bytes;
  for (int i = 0; i < width; ++i)
    bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

static std::string npy(StringRef type, StringRef shape, StringRef data,
                       StringRef fortranOrder = "False") {
  std::string header =
      ("{'descr': " + type + ", 'fortran_order': " + fortranOrder +
       ", 'shape': " + shape + "}\n")
          .str();
  return "\x93NUMPY\1\0"s + littleEndian(header.size(), 2) + header +
         data.str();
}

static std::string safetensors(StringRef header, StringRef data) {
  return (littleEndian(header.size(), 8) + header + data).str();
}

/// An archive of one stored member, with every size and offset in zip64 form.
static std::string zip64(const std::string &name, const std::string &content,
                         uint64_t claimedSize) {
  auto u16 = [](uint64_t value) { return littleEndian(value, 2); };
  auto u32 = [](uint64_t value) { return littleEndian(value, 4); };
  auto u64 = [](uint64_t value) { return littleEndian(value, 8); };
  std::string checksum =
      u32(crc32_z(0, StringRef(content).bytes_begin(), content.size()));
  std::string local = "PK\3\4" + std::string(22, '\0') + u16(name.size()) +
                      u16(0) + name + content;
  std::string central = "PK\1\2" + std::string(12, '\0') + checksum + u32(-1) +
                        u32(-1) + u16(name.size()) + u16(28) +
                        std::string(10, '\0') + u32(-1) + name + u16(1) +
                        u16(24) + u64(claimedSize) + u64(claimedSize) + u64(0);
  std::string wideEnd = "PK\6\6" + std::string(36, '\0') + u64(central.size()) +
                        u64(local.size());
  std::string locator =
      "PK\6\7" + u32(0) + u64(local.size() + central.size()) + u32(1);
  std::string end = "PK\5\6" + std::string(16, '\xff') + u16(0);
  return local + central + wideEnd + locator + end;
}

static std::vector<double> values(const Tensor &tensor) {
  std::vector<double> result(tensor.getNumElements());
  for (int64_t i = 0; i < tensor.getNumElements(); ++i)
    result[i] = tensor.getAsDouble(i);
  return result;
}

static std::string describe(const Tensor &tensor) {
  return describeTensor(tensor.getDType(), tensor.getShape());
}

TEST_F(TensorFiles, NpyInFortranOrderAndBigEndian) {
  Tensor tensor = llvm::cantFail(readNpy(write(
      "a", npy("'>i2'", "(2L, 3L)", "\0\1\0\4\0\2\0\5\0\3\1\0"s, "True"))));
  EXPECT_EQ(describe(tensor), "int16[2, 3]");
  EXPECT_EQ(values(tensor), (std::vector<double>{1, 2, 3, 4, 5, 256}));
}

TEST_F(TensorFiles, EveryTrueBoolBecomesOne) {
  Tensor tensor =
      llvm::cantFail(readNpy(write("a", npy("'|b1'", "(2,)", "\0\xff"s))));
  EXPECT_EQ(tensor.getValues<uint8_t>().vec(), (std::vector<uint8_t>{0, 1}));
}

TEST_F(TensorFiles, NpySizesAreNotTrusted) {
  auto readShape = [&](StringRef shape) {
    return readNpy(write("a", npy("'<f4'", shape, "1234")));
  };
  EXPECT_TRUE(failsWith(readShape("(1000000000000,)"), "cut short"));
  EXPECT_TRUE(failsWith(readShape("(4294967296, 4294967296)"), "damaged"));
  EXPECT_TRUE(failsWith(readShape("(99999999999999999999,)"), "damaged"));
  EXPECT_TRUE(failsWith(readShape("(-1,)"), "damaged"));
  EXPECT_TRUE(failsWith(readShape("(1"), "damaged"));
}

TEST_F(TensorFiles, BFloat16IsWrittenAsFloat32) {
  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  writeNpy(Tensor::scalar(DType::BF16, -1.5), os);
  EXPECT_EQ(bytes.size() % 64, sizeof(float)) << "the data is not aligned";
  Tensor tensor = llvm::cantFail(readNpy(write("a", bytes)));
  EXPECT_EQ(describe(tensor), "float32[]");
  EXPECT_EQ(tensor.getAsDouble(0), -1.5);
}

TEST_F(TensorFiles, NpzInZip64) {
  std::string array = npy("'|u1'", "(2,)", "\7\x09");
  std::string archive = zip64("größe.npy", array, array.size());
  NamedTensors tensors = llvm::cantFail(readNpz(write("a", archive)));
  EXPECT_EQ(values(tensors.at("größe")), (std::vector<double>{7, 9}));

  EXPECT_TRUE(failsWith(
      readNpz(write("a", zip64("x", array, uint64_t(1) << 60))), "damaged"));
  archive[archive.find("\7\x09")] = 8;
  EXPECT_TRUE(failsWith(readNpz(write("a", archive)), "damaged"));
}

TEST_F(TensorFiles, SafetensorsRoundTripInEveryType) {
  NamedTensors tensors = {{"empty \"\n", Tensor(DType::F32, {0, 4})}};
  for (int code = int(DType::Bool); code <= int(DType::F64); ++code) {
    Tensor tensor(DType(code), {3});
    tensor.setFromInteger(1, 1);
    tensors[getName(DType(code)).str()] = tensor;
  }
  std::string bytes;
  llvm::raw_string_ostream os(bytes);
  writeSafetensors(tensors, os);
  NamedTensors loaded = llvm::cantFail(readSafetensors(write("a", bytes)));
  ASSERT_EQ(loaded.size(), tensors.size());
  for (const auto &[key, tensor] : tensors) {
    EXPECT_EQ(describe(loaded.at(key)), describe(tensor));
    EXPECT_EQ(values(loaded.at(key)), values(tensor));
  }
}

TEST_F(TensorFiles, SafetensorsHeadersAreNotTrusted) {
  auto readEntry = [&](StringRef type, StringRef shape, StringRef range) {
    return readSafetensors(
        write("a", safetensors((R"({"__metadata__": {}, "w": {"dtype": ")" +
                                type + R"(", "shape": )" + shape +
                                R"(, "data_offsets": )" + range + "}}")
                                   .str(),
                               "12345678")));
  };
  EXPECT_TRUE(succeeds(readEntry("F32", "[1]", "[1, 5]").takeError()));
  EXPECT_TRUE(failsWith(readEntry("F32", "[4]", "[0, 16]"), "cut short"));
  EXPECT_TRUE(failsWith(readEntry("F32", "[3]", "[0, 8]"), "float32[3]"));
  EXPECT_TRUE(failsWith(readEntry("F32", "[-1, -2]", "[0, 8]"), "wrong for"));
  EXPECT_TRUE(failsWith(readEntry("F32", "[1]", "[-4, 0]"), "damaged"));
  EXPECT_TRUE(failsWith(readEntry("F8_E5M2", "[8]", "[0, 8]"), "'F8_E5M2'"));
  EXPECT_TRUE(failsWith(readEntry("F32", std::string(1 << 20, '['), "[0, 8]"),
                        "limit of 512 levels"));
}

TEST_F(TensorFiles, EveryTruncationIsAnError) {
  std::string array = npy("'<f4'", "(2,)", "12345678");
  std::string archive = zip64("x.npy", array, array.size());
  std::string weights = safetensors(
      R"({"w": {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]}})", "12");
  auto expectErrors = [&](StringRef whole, auto read) {
    EXPECT_TRUE(succeeds(read(write("cut", whole)).takeError()));
    for (size_t size = 0; size < whole.size(); ++size)
      EXPECT_TRUE(failsWith(read(write("cut", whole.take_front(size))), "cut'"))
          << size;
  };
  expectErrors(array, readNpy);
  expectErrors(archive, readNpz);
  expectErrors(weights, readSafetensors);
}

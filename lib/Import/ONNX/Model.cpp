//===- Model.cpp - An ONNX file and the tensors in it ---------------------===//

#include "Model.h"

#include "kiln/Builder/SizeLimits.h"
#include "kiln/Support/InputFile.h"
#include "kiln/Support/ModelFolder.h"
#include "kiln/Support/Text.h"
#include "kiln/Support/Varint.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Path.h"

#include <google/protobuf/io/coded_stream.h>

using namespace kiln;
using namespace kiln::onnx;

//===----------------------------------------------------------------------===//
// The file
//===----------------------------------------------------------------------===//

/// Whether `bytes`, taken for a message, has messages more than `depth` deep.
static bool nestsDeeperThan(StringRef bytes, int64_t depth) {
  if (depth < 0)
    return true;
  auto takeNumber = [&] {
    std::optional<uint64_t> number = takeVarint(bytes);
    if (!number)
      bytes = "";
    return number.value_or(0);
  };
  enum Wire : uint8_t { Number = 0, Fixed64 = 1, Sized = 2, Fixed32 = 5 };
  while (!bytes.empty()) {
    uint64_t wire = takeNumber() & 7;
    uint64_t size = wire == Fixed64 ? 8 : wire == Fixed32 ? 4 : takeNumber();
    if (wire == Sized && nestsDeeperThan(bytes.take_front(size), depth - 1))
      return true;
    bytes = bytes.substr(wire == Number ? 0 : size);
  }
  return false;
}

/// Says what a file that holds no model is instead.
[[noreturn]] static void failToParse(StringRef contents) {
  StringRef text = contents.ltrim();
  if (text.starts_with_insensitive("<!doctype") ||
      text.starts_with_insensitive("<html"))
    fail("the file is an HTML page, not an ONNX model; download the raw file");
  if (contents.starts_with("PK\3\4"))
    fail("the file is a zip archive, such as a PyTorch checkpoint, not an ONNX "
         "model; export the model to ONNX");
  if (nestsDeeperThan(contents, limits::kSyntaxDepth.most))
    fail("the file has ", limits::kSyntaxDepth.describe());
  fail("the file is not a valid ONNX model: it is truncated, damaged or in "
       "another format");
}

/// `readFile`, with `name` in place of the path in a message.
static std::shared_ptr<const llvm::MemoryBuffer>
mapFile(StringRef path, const std::string &name, StringRef advice = "") {
  auto file = readFile(path);
  if (file)
    return *file;
  std::string problem = llvm::toString(file.takeError());
  auto [before, after] = StringRef(problem).split(quote(path));
  fail(before, name, after, before.empty() ? "" : advice);
}

int64_t onnx::getOpset(const Repeated<proto::Opset> &opsets, int64_t fallback) {
  for (const proto::Opset &opset : opsets) {
    if (!isStandardDomain(opset.domain()))
      continue;
    if (opset.version() < 1 || opset.version() > kNewestOpset)
      fail("the model uses opset ", opset.version(),
           ", but kiln reads opsets 1 to ", kNewestOpset,
           "; export it for one of those, or use onnx.version_converter");
    return opset.version();
  }
  return fallback;
}

SmallVector<std::string> onnx::getInitializerNames(const proto::Graph &graph) {
  SmallVector<std::string> names;
  for (const proto::Tensor &tensor : graph.initializer())
    names.push_back(tensor.name());
  for (const proto::SparseTensor &tensor : graph.sparse_initializer())
    names.push_back(tensor.values().name());
  return names;
}

Model::Model(StringRef path, Mode mode) : mode(mode), modelPath(path) {
  auto buffer = mapFile(path, "the file");
  StringRef contents = buffer->getBuffer();
  if (contents.size() > INT32_MAX)
    fail("an ONNX file holds at most 2 GiB; save the model with external data");
  google::protobuf::io::CodedInputStream stream(contents.bytes_begin(),
                                                int(contents.size()));
  stream.SetRecursionLimit(int(limits::kSyntaxDepth.most));
  if (!file.ParseFromCodedStream(&stream) || !stream.ConsumedEntireMessage() ||
      !file.has_graph())
    failToParse(contents);
  // The opsets follow the graph, so this is also what a cut there looks like.
  if (file.opset_import().empty())
    fail("the model declares no opset: the file is truncated, or older than "
         "opset ",
         kOldestOpset);

  for (proto::Tensor &tensor : *file.mutable_graph()->mutable_initializer())
    initializers[tensor.name()].dense = &tensor;
  for (const proto::SparseTensor &tensor : getGraph().sparse_initializer())
    initializers[tensor.values().name()].sparse = &tensor;
  for (const proto::Function &function : file.functions())
    functions[{function.domain(), function.name(), function.overload()}] =
        &function;
  if (isFromPyTorch())
    separateMergedWeights();
}

/// PyTorch's exporter stores weights that happen to be equal once, as all layer
/// norms' are before training, and gives the others their names back with nodes
/// called Identity_N. Each is a weight of its own, and trains on its own.
void Model::separateMergedWeights() {
  llvm::StringSet<> outputs;
  for (const proto::ValueInfo &output : getGraph().output())
    outputs.insert(output.name());
  Repeated<proto::Node> &nodes = *file.mutable_graph()->mutable_node();
  int kept = 0;
  for (int i : llvm::seq(nodes.size())) {
    const proto::Node &node = nodes[i];
    if (node.op_type() == "Identity" && node.name().starts_with("Identity_") &&
        node.input_size() == 1 && node.output_size() == 1 &&
        !node.input(0).empty() && hasInitializer(node.input(0)) &&
        !hasInitializer(node.output(0)) &&
        !initializers[node.input(0)].sparse &&
        !outputs.contains(node.output(0))) {
      std::string original = initializers[node.input(0)].original;
      initializers[node.output(0)].original =
          original.empty() ? node.input(0) : original;
      copies.push_back(node.output(0));
    } else {
      nodes.SwapElements(kept++, i);
    }
  }
  nodes.DeleteSubrange(kept, nodes.size() - kept);
}

SmallVector<std::string> Model::getWeightNames() const {
  SmallVector<std::string> names = getInitializerNames(getGraph());
  llvm::append_range(names, copies);
  return names;
}

const proto::Function *Model::findFunction(const proto::Node &node) const {
  auto it = functions.find({node.domain(), node.op_type(), node.overload()});
  return it == functions.end() ? nullptr : it->second;
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

DType onnx::toDType(int64_t code, const Twine &what) {
  static const std::map<int64_t, DType> kTypes = {
      {1, DType::F32},  {2, DType::U8},   {3, DType::I8},   {4, DType::U16},
      {5, DType::I16},  {6, DType::I32},  {7, DType::I64},  {9, DType::Bool},
      {10, DType::F16}, {11, DType::F64}, {12, DType::U32}, {13, DType::U64},
      {16, DType::BF16}};
  static const std::map<int64_t, StringRef> kOthers = {
      {0, "undefined"},     {8, "string"},
      {14, "complex64"},    {15, "complex128"},
      {17, "float8e4m3fn"}, {18, "float8e4m3fnuz"},
      {19, "float8e5m2"},   {20, "float8e5m2fnuz"},
      {21, "uint4"},        {22, "int4"},
      {23, "float4e2m1"},   {24, "float8e8m0"},
      {25, "uint2"},        {26, "int2"}};
  if (kTypes.contains(code))
    return kTypes.at(code);
  fail(what, " has the element type ",
       kOthers.contains(code) ? Message(kOthers.at(code))
                              : Message("number ", code),
       ", which kiln does not support");
}

std::optional<PackedType> PackedType::get(int64_t code) {
  static const std::map<int64_t, PackedType> kTypes = {{21, {4, DType::U8}},
                                                       {22, {4, DType::I8}},
                                                       {25, {2, DType::U8}},
                                                       {26, {2, DType::I8}}};
  return kTypes.contains(code) ? std::optional(kTypes.at(code)) : std::nullopt;
}

static std::string describe(const proto::Tensor &tensor) {
  return tensor.name().empty() ? "a tensor" : "tensor '" + tensor.name() + "'";
}

template <typename T>
static ArrayRef<T> toArray(const google::protobuf::RepeatedField<T> &field) {
  return {field.data(), size_t(field.size())};
}

/// The elements of a tensor whose shape is within the limits.
static int64_t countElements(const proto::Tensor &tensor,
                             ArrayRef<int64_t> shape) {
  try {
    checkShape(Shape(shape));
  } catch (const BuildError &error) {
    fail(describe(tensor), ": ", error.what());
  }
  return product(Shape(shape)).getConstantTerm();
}

/// Reads the fields that list numbers, each of which holds an element's bits in
/// its low bytes.
static Tensor readListed(const proto::Tensor &tensor, DType type,
                         int64_t size) {
  int64_t width = getByteSize(type);
  auto copy = [&]<typename T>(ArrayRef<T> values) {
    if (std::ssize(values) != size / width)
      fail(describe(tensor), " has shape ", toArray(tensor.dims()), " but ",
           values.size(), " values");
    Tensor result(type, toArray(tensor.dims()));
    char *out = result.getMutableBytes().data();
    for (const T &value : values)
      out = std::copy_n(reinterpret_cast<const char *>(&value), width, out);
    return result;
  };
  if (type == DType::F32)
    return copy(toArray(tensor.float_data()));
  if (type == DType::F64)
    return copy(toArray(tensor.double_data()));
  if (type == DType::I64)
    return copy(toArray(tensor.int64_data()));
  if (type == DType::U32 || type == DType::U64)
    return copy(toArray(tensor.uint64_data()));
  return copy(toArray(tensor.int32_data()));
}

Tensor Model::readExternal(const proto::Tensor &tensor, DType type,
                           int64_t size) {
  std::string location;
  int64_t offset = 0, length = size;
  for (const proto::Tensor::Entry &entry : tensor.external_data()) {
    int64_t &number = entry.key() == "offset" ? offset : length;
    if (entry.key() == "location")
      location = entry.value();
    else if ((entry.key() == "offset" || entry.key() == "length") &&
             (StringRef(entry.value()).getAsInteger(10, number) || number < 0))
      fail(describe(tensor), " has the invalid external data ", entry.key(),
           " '", entry.value(), "'");
  }
  if (length != size)
    fail(describe(tensor), " needs ", size,
         " bytes, but its external data has "
         "length ",
         length);

  if (size == 0)
    return {type, toArray(tensor.dims())};
  namespace path = llvm::sys::path;
  if (location.empty() || path::is_absolute(location) ||
      std::find(path::begin(location), path::end(location), "..") !=
          path::end(location))
    fail(describe(tensor), " has its external data at '", location,
         "', which is not a file within the model's folder");
  llvm::SmallString<128> fullPath(path::parent_path(modelPath));
  path::append(fullPath, location);
  std::string name = "the external data file " + quote(fullPath);

  auto &mapped = externalFiles[location];
  if (!mapped) {
    if (Error error = checkInModelFolder(modelPath, fullPath))
      fail("the external data of ", describe(tensor), ": ",
           llvm::toString(std::move(error)));
    mapped = mapFile(fullPath, name + " of " + describe(tensor),
                     "; keep it beside the model");
  }
  StringRef contents = mapped->getBuffer();
  if (offset > int64_t(contents.size()) - size)
    fail(name, " is truncated: it has ", contents.size(), " bytes, but ",
         describe(tensor), " needs ", size, " from offset ", offset);
  return Tensor::fromBytes(type, toArray(tensor.dims()),
                           {contents.data() + offset, size_t(size)}, mapped);
}

Tensor Model::read(const proto::Tensor &tensor,
                   const std::shared_ptr<std::string> &rawData) {
  DType type = toDType(tensor.data_type(), describe(tensor));
  ArrayRef<int64_t> shape = toArray(tensor.dims());
  int64_t size = countElements(tensor, shape) * getByteSize(type);

  const std::string &raw = rawData ? *rawData : tensor.raw_data();
  Tensor value;
  if (tensor.data_location() != 0)
    value = readExternal(tensor, type, size);
  else if (raw.empty())
    value = readListed(tensor, type, size);
  else if (std::ssize(raw) == size)
    value = Tensor::fromBytes(type, shape, {raw.data(), raw.size()}, rawData);
  else
    fail(describe(tensor), " is ", describeTensor(type, shape), " but has ",
         raw.size(), " bytes of data");
  return normalizeBools(value);
}

Tensor Model::read(const proto::Tensor &tensor) {
  return read(tensor, nullptr);
}

Tensor Model::read(const proto::SparseTensor &tensor) {
  Tensor values = read(tensor.values()), indices = read(tensor.indices());
  ArrayRef<int64_t> shape = toArray(tensor.dims());
  int64_t count = values.getNumElements();
  int64_t width = getByteSize(values.getDType());
  // An index is a row-major position, or a row with a number for each axis.
  int64_t rowLength = indices.getRank() == 2 ? std::ssize(shape) : 1;
  checkLimit(limits::kFoldedElements, countElements(tensor.values(), shape),
             "the sparse " + describe(tensor.values()) + " has");
  if (!isInteger(indices.getDType()) ||
      indices.getNumElements() != count * rowLength)
    fail("the sparse ", describe(tensor.values()), " is malformed");
  Tensor result(values.getDType(), shape);
  for (int64_t i : llvm::seq(count)) {
    int64_t position = 0;
    for (int64_t axis : llvm::seq(rowLength)) {
      int64_t index = indices.getAsInteger(i * rowLength + axis);
      int64_t size =
          indices.getRank() == 2 ? shape[axis] : result.getNumElements();
      if (index < 0 || index >= size)
        fail("the sparse ", describe(tensor.values()), " has the index ", index,
             ", which is out of range");
      position = position * size + index;
    }
    llvm::copy(values.getBytes().slice(i * width, width),
               result.getMutableBytes().begin() + position * width);
  }
  return result;
}

/// The first element of each byte is in its lowest bits.
Tensor Model::readPacked(const proto::Tensor &tensor, PackedType type) {
  ArrayRef<int64_t> shape = toArray(tensor.dims());
  int64_t count = countElements(tensor, shape);
  constexpr int kUInt8 = 2;
  int64_t perByte = 8 / type.bits;
  proto::Tensor asBytes = tensor;
  asBytes.set_data_type(kUInt8);
  asBytes.clear_dims();
  asBytes.add_dims(llvm::divideCeilSigned(count, perByte));
  Tensor packed = read(asBytes), result(type.storage, shape);
  ArrayRef<uint8_t> bytes = packed.getValues<uint8_t>();
  int mask = (1 << type.bits) - 1;
  int sign = isSignedInteger(type.storage) ? 1 << (type.bits - 1) : 0;
  for (auto [i, out] : llvm::enumerate(result.getMutableBytes())) {
    int field = (bytes[i / perByte] >> (i % perByte * type.bits)) & mask;
    out = char((field ^ sign) - sign);
  }
  return result;
}

std::optional<PackedType> Model::getPackedType(StringRef name) const {
  auto it = initializers.find(name);
  if (it == initializers.end())
    return std::nullopt;
  const Initializer &entry = it->second;
  if (!entry.original.empty())
    return getPackedType(entry.original);
  return entry.dense ? PackedType::get(entry.dense->data_type()) : std::nullopt;
}

Tensor Model::getInitializer(StringRef name) {
  Initializer &entry = initializers.find(name)->second;
  if (entry.value)
    return *entry.value;
  if (!entry.original.empty())
    return entry.value.emplace(getInitializer(entry.original));
  if (std::optional<PackedType> type = getPackedType(name))
    return entry.value.emplace(readPacked(*entry.dense, *type));
  // Taking the bytes over lets each weight be freed once it has been packed.
  return entry.value.emplace(
      entry.dense ? read(*entry.dense, std::shared_ptr<std::string>(
                                           entry.dense->release_raw_data()))
                  : read(*entry.sparse));
}

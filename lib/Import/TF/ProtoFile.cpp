//===- ProtoFile.cpp - Protocol buffers in files, binary or text ----------===//

#include "ProtoFile.h"

#include "kiln/Support/InputFile.h"
#include "kiln/Support/Limits.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

using namespace kiln;
using namespace kiln::tf;
namespace pb = google::protobuf;

namespace {
/// Keeps the first complaint of protobuf's text parser.
struct FirstError : pb::io::ErrorCollector {
  void AddError(int line, int column, const std::string &message) override {
    if (!text.empty())
      return;
    text = "line " + std::to_string(int64_t(line) + 1) + ": ";
    text += StringRef(message).contains("too deep")
                ? "it has " + limits::kSyntaxDepth.describe()
                : escapeUnprintable(message);
  }
  std::string text;
};
} // namespace

std::shared_ptr<const llvm::MemoryBuffer> tf::mapFile(const Twine &path) {
  auto file = readFile(path.str());
  if (!file)
    fail(llvm::toString(file.takeError()));
  return *file;
}

ProtoFile::ProtoFile(const Twine &path)
    : path(path.str()), file(mapFile(path)), contents(file->getBuffer()) {
  ArrayRef<char> bytes(contents.data(), contents.size());
  if (llvm::hasUTF16ByteOrderMark(bytes) && bytes.size() % 2 == 0 &&
      llvm::convertUTF16ToUTF8String(bytes, converted))
    contents = converted;
  contents.consume_front("\xEF\xBB\xBF");
  if (contents.size() > INT32_MAX)
    fail(quote(this->path), " is larger than the 2 GiB that its format allows");
  // The tags of a binary message are control characters, and come early.
  constexpr size_t kSampleSize = 4096;
  isText =
      llvm::none_of(contents.take_front(kSampleSize).bytes(),
                    [](uint8_t c) { return c < ' ' && !llvm::isSpace(c); });
  if (isText && contents.ltrim().starts_with("<"))
    fail(quote(this->path),
         " is a web page, not a model; download the raw file");
}

bool ProtoFile::parseBinary(pb::Message &message) const {
  pb::LogSilencer silencer;
  pb::io::CodedInputStream stream(contents.bytes_begin(), int(contents.size()));
  stream.SetRecursionLimit(limits::kSyntaxDepth.most);
  return message.ParseFromCodedStream(&stream) &&
         stream.ConsumedEntireMessage();
}

void ProtoFile::parse(pb::Message &message, StringRef kind,
                      Fields fields) const {
  if (!isText) {
    if (!parseBinary(message))
      fail(quote(path), " is not ", kind,
           ": it is truncated, damaged or in another format");
    return;
  }
  pb::LogSilencer silencer;
  FirstError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.AllowUnknownField(fields == Fields::Any);
  parser.SetRecursionLimit(limits::kSyntaxDepth.most);
  pb::io::ArrayInputStream stream(contents.data(), int(contents.size()));
  if (!parser.Parse(&stream, &message))
    fail(quote(path), " is not ", kind, " in text form: ", error.text);
}

std::string ProtoFile::getFirstField() const {
  FirstError ignored;
  pb::io::ArrayInputStream stream(contents.data(), int(contents.size()));
  pb::io::Tokenizer tokenizer(&stream, &ignored);
  tokenizer.set_comment_style(pb::io::Tokenizer::SH_COMMENT_STYLE);
  tokenizer.Next();
  return tokenizer.current().text;
}

/// Other messages can parse as a graph, but then their nodes make no sense.
static bool isPlausible(const proto::Graph &graph) {
  return graph.node_size() > 0 && !graph.node(0).op().empty() &&
         llvm::all_of(graph.node(0).op(), llvm::isPrint);
}

/// The only meta graph, or else the one for serving on a CPU.
static proto::MetaGraph &chooseMetaGraph(proto::SavedModel &saved,
                                         StringRef path) {
  if (saved.meta_graphs_size() == 1)
    return *saved.mutable_meta_graphs(0);
  proto::MetaGraph *best = nullptr;
  SmallVector<std::string> tagSets;
  for (proto::MetaGraph &meta : *saved.mutable_meta_graphs()) {
    const Repeated<std::string> &tags = meta.meta_info_def().tags();
    tagSets.push_back(llvm::join(tags, ","));
    if (llvm::is_contained(tags, "serve") &&
        (!best || tags.size() < best->meta_info_def().tags_size()))
      best = &meta;
  }
  if (tagSets.empty())
    fail(quote(path), " has no TensorFlow graph: it is truncated, or in "
                      "another format");
  if (!best)
    fail(quote(path), " has graphs tagged ", listNames(tagSets),
         ", but none tagged 'serve'; save the one to compile with that tag");
  return *best;
}

bool ProtoFile::parseModel(proto::MetaGraph &model) const {
  std::string first = isText ? getFirstField() : "";
  // Only a SavedModel starts with a number: field 1, its schema's version.
  bool isSavedModel =
      isText ? first == "saved_model_schema_version" || first == "meta_graphs"
             : contents.starts_with("\x08");
  isSavedModel |= StringRef(path).ends_with("saved_model.pb") && !isText &&
                  contents.starts_with("\x12");
  if (isSavedModel) {
    proto::SavedModel saved;
    parse(saved, "a SavedModel");
    model.Swap(&chooseMetaGraph(saved, path));
  } else if (isText && proto::MetaGraph::descriptor()->FindFieldByName(first)) {
    parse(model, "a MetaGraphDef");
  } else if (isText) {
    parse(*model.mutable_graph_def(), "a GraphDef");
  } else if (!parseBinary(*model.mutable_graph_def()) ||
             !isPlausible(model.graph_def())) {
    if (!parseBinary(model) || !isPlausible(model.graph_def()))
      fail(quote(path), " is not a GraphDef, MetaGraphDef or SavedModel: it is "
                        "truncated, damaged or in another format");
  }
  if (model.graph_def().node().empty())
    fail(quote(path), " has no nodes, so it is no TensorFlow graph");
  int64_t numNodes = model.graph_def().node_size();
  for (const proto::Function &function : model.graph_def().library().function())
    numNodes += function.node_def_size();
  if (numNodes > limits::kNodes.most)
    fail(quote(path), " has ", limits::kNodes.describe());
  return isSavedModel;
}

//===- Decompress.cpp - The streams in zip and gzip files -----------------===//

#include "Parse.h"

#include "llvm/ADT/ScopeExit.h"

#define ZLIB_CONST
#include <zlib.h>

using namespace kiln;

std::shared_ptr<std::string>
kiln::decompress(StringRef stored, Compression format, uint64_t limit) {
  constexpr size_t kMinChunk = 1 << 10, kMaxChunk = 1 << 20;
  constexpr int kWithGzipHeader = 16;
  bool isGzip = format == Compression::Gzip;
  z_stream stream = {};
  if (inflateInit2(&stream,
                   isGzip ? MAX_WBITS + kWithGzipHeader : -MAX_WBITS) != Z_OK)
    return nullptr;
  llvm::scope_exit release([&] { inflateEnd(&stream); });

  auto result = std::make_shared<std::string>();
  int status = Z_OK;
  while (status == Z_OK && result->size() <= limit) {
    size_t size = result->size();
    stream.next_in = stored.bytes_begin();
    stream.avail_in = std::min(stored.size(), kMaxChunk);
    stream.avail_out = std::clamp(size, kMinChunk, kMaxChunk);
    result->resize(size + stream.avail_out);
    stream.next_out = reinterpret_cast<Bytef *>(&(*result)[size]);
    status = inflate(&stream, Z_NO_FLUSH);
    stored = stored.drop_front(stream.next_in - stored.bytes_begin());
    result->resize(result->size() - stream.avail_out);
    // A gzip file may be several, one after another.
    if (status == Z_STREAM_END && isGzip && stored.starts_with("\x1F\x8B"))
      status = inflateReset(&stream);
  }
  return status == Z_STREAM_END && result->size() <= limit ? result : nullptr;
}

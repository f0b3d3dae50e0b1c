// The files of the cache's folder: entries, and the journal of notes on kernels.
#include <fmt/core.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include "cache/disk_cache.hpp"
#include "cache/entry.hpp"
#include "cache/folder.hpp"
#include "codegen/protocol.hpp"
#include "fuzz/targets/programs.hpp"
#include "ir/pipeline.hpp"
#include "runtime/code/kernel_note.hpp"
#include "support/error.hpp"

namespace hotfuse::fuzz {
namespace {

using runtime::KernelNote;

constexpr Digest kKey{0x0123456789abcdef, 42};

cache::DiskCache empty_cache() {
  Options settings;
  settings.cache_dir = scratch_folder();
  cache::DiskCache disk(settings);
  disk.clear();
  return disk;
}

/// Puts right the checksum, at the place that docs/cache.md gives.
std::string sealed_entry(std::string bytes) {
  if (bytes.size() < 16) return bytes;
  const std::uint64_t checksum = hash_bytes(std::as_bytes(std::span(bytes)).subspan(16));
  std::memcpy(&bytes[8], &checksum, sizeof checksum);
  return bytes;
}

void read_entry(std::string_view input) {
  const std::string bytes = sealed_entry(std::string(input));
  require(bytes == input || !cache::decode_entry(kKey, input).problem.empty(),
          "a wrong checksum is refused");
  const cache::Entry entry = cache::decode_entry(kKey, bytes);
  surely([&] {
    const cache::DiskCache disk = empty_cache();
    require(cache::Folder::create(disk.folder(), false).publish(kKey, bytes), "it can be written");
    require(disk.list().at(0).description == entry.description &&
                disk.why_absent(kKey).why.empty() == entry.problem.empty(),
            "the folder reads an entry as the decoder does");
  });
  if (!entry.problem.empty()) fail(ErrorKind::Value, "{}", entry.problem);
  const std::optional<codegen::Code> code = codegen::decode_code(entry.payload);
  if (!code) fail(ErrorKind::Value, "it holds no code");
  require(code->entry < code->bytes.size() && codegen::encode(*code) == entry.payload,
          "code is what was encoded, with its entry inside it");
}

Strings entry_seeds() {
  return {cache::encode_entry(kKey, "map\ntarget: x86-64-v3\n",
                              codegen::encode(codegen::Code{"an image", 3, ""})),
          cache::encode_entry(kKey, "", codegen::encode(codegen::Code{"ptx", 0, "cubin"}))};
}

/// Puts right the hash that ends the line.
std::string sealed_note(const std::string& line) {
  const std::string facets = line.substr(0, line.rfind('\t'));
  return fmt::format("{}\t{:x}", facets, digest(facets).low);
}

void read_notes(std::string_view input) {
  const cache::DiskCache disk = empty_cache();
  disk.add_notes(input);
  require(disk.notes() == input, "the journal gives back its lines");
  std::vector<KernelNote> notes;
  std::istringstream lines{std::string(input)};
  for (std::string line; std::getline(lines, line);) {
    require(line == sealed_note(line) || !KernelNote::parse(line), "a wrong hash is refused");
    const std::optional<KernelNote> note = KernelNote::parse(sealed_note(line));
    if (!note) fail(ErrorKind::Value, "a line is no note");
    for (const KernelNote& earlier : notes) {
      const std::optional<runtime::Explanation> why = compare(earlier, *note);
      require(!why || !why->detail.empty(), "a difference is put in words");
    }
    notes.push_back(*note);
  }
}

Strings note_seeds() {
  Strings lines;
  for (const char* type : {"float32[4]", "float64[4]", "float32[40, 3]"}) {
    ir::Graph graph = graph_of(fmt::format("fuse 1\ninput x: {}\noutput y = x * x\n", type));
    graph.label.name = "square";
    const std::vector<ir::InputLayout> inputs(1);
    for (const char* name : {"x86-64-v3", "sm_90"}) {
      const codegen::Target& target = codegen::find_target(name);
      const ir::Plan plan = ir::make_plan(graph, inputs, target.machine);
      const codegen::Request request = codegen::make_request(plan.kernels.at(0), target, {});
      lines.push_back(KernelNote::of(graph, inputs).with(request, kKey).line());
    }
  }
  Strings all;
  for (const std::string& line : lines) all.push_back(lines[0] + line);
  return all;
}

Strings note_words() { return {"", "\t", "\n", ";", "#", "on", "vendor", "(3,)"}; }

}  // namespace

const Target kEntry{"entry", read_entry, entry_seeds};
const Target kNotes{"notes", read_notes, note_seeds, note_words};

}  // namespace hotfuse::fuzz

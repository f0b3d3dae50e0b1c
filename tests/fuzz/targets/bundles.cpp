// Bundles, and the graphs in them. Their code is unpacked, and never loaded.
#include <cstring>

#include "frontend/bundle/planning.hpp"
#include "fuzz/targets/programs.hpp"
#include "hotfuse/bundle.hpp"
#include "hotfuse/ops.hpp"
#include "ir/simplify.hpp"
#include "runtime/code/bundled_code.hpp"

namespace hotfuse::fuzz {
namespace {

/// Puts right the length and every checksum, at the places that docs/bundles.md gives.
std::string sealed(std::string bytes) {
  struct {
    std::uint64_t magic, version, file_bytes, index_bytes;
    Digest checksum;
  } header{};
  if (bytes.size() < sizeof header) return bytes;
  std::memcpy(static_cast<void*>(&header), bytes.data(), sizeof header);
  header.file_bytes = bytes.size();
  header.checksum = digest(bytes.substr(sizeof header, header.index_bytes));
  std::memcpy(bytes.data(), &header, sizeof header);

  const cache::BundleFile file(bytes, "fuzz.hfb");
  std::map<std::string, std::string> parts;
  for (const auto& part : file.under("")) {
    require(part.offset <= bytes.size() && part.size <= bytes.size() - part.offset,
            "a part is inside its file");
    parts.emplace(part.name, bytes.substr(part.offset, part.size));
  }
  // Another dialect would cost a warning for each input.
  if (const auto dialect = parts.find(std::string(runtime::kDialectPart)); dialect != parts.end()) {
    static const std::string ours = runtime::kernel_dialect();
    dialect->second = ours;
  }
  return cache::pack_bundle(parts);
}

void read_bundle(std::string_view input) {
  try {
    const runtime::CodeBundle unsealed(input, "fuzz.hfb");
  } catch (const Error& error) {
    require(error.kind() == ErrorKind::Value, "a damaged bundle is a Value error");
  }
  const std::string bytes = sealed(std::string(input));
  const runtime::CodeBundle file(bytes, "fuzz.hfb");
  for (const auto& part : file.under(bundle::kCallParts)) bundle::read_call(file, part);
  const Bundle loaded = Bundle::from_bytes(std::as_bytes(std::span(bytes)));
  for (const std::string& name : loaded.functions()) static_cast<void>(loaded.function(name));
  for (const std::string& target : file.targets()) {
    for (const auto& part : file.kernels(target)) {
      const codegen::Code code = file.kernel(part).code;
      require(code.entry < code.bytes.size(), "a kernel's entry is inside its code");
    }
  }
}

bundle::Call call_of(ir::Graph graph) {
  bundle::Call call{.graph = std::move(graph)};
  call.layouts.resize(call.graph.inputs().size());
  call.places.resize(call.layouts.size(), bundle::Place::Either);
  return call;
}

/// A function with a number for an input, and a constant.
bundle::Function affine() {
  return {.graph = graph_of("fuse 1\ninput n: int64\ninput x: int8[3]\ninput w: int8[3]\n"
                            "output y = x * w + int8(n)\n"),
          .inputs = {{"n", true}, {"x", false}},
          .outputs = {{"y", false}},
          .constants = {"123"},
          .narrowings = {{0, int8}}};
}

Strings bundle_seeds() {
  const bundle::Call call = call_of(affine().graph);
  std::map<std::string, std::string> parts{
      {std::string(runtime::kDialectPart), runtime::kernel_dialect()},
      {runtime::target_part("sm_90"), ""}};
  Strings all{cache::pack_bundle(parts)};
  parts[bundle::call_part(pack(call))] = pack(call);
  parts[std::string(bundle::kFunctionParts) + "affine"] = pack(affine());
  all.push_back(cache::pack_bundle(parts));
  for (const auto& [name, request] : bundle::kernels_for(call, codegen::find_target("sm_90"))) {
    parts[name] = runtime::pack_kernel({request, {.bytes = "ptx", .cubin = "cubin"}});
  }
  all.push_back(cache::pack_bundle(parts));
  return all;
}

/// The first byte says which kind of part follows, and for which target it is planned.
void read_graph(std::string_view input) {
  const char choice = input.empty() ? '\0' : input.front();
  input.remove_prefix(input.empty() ? 0 : 1);
  bundle::Call call = (choice & 1) != 0 ? call_of(bundle::unpack_function(input).graph)
                                        : bundle::unpack_call(input);
  surely([&] {
    const std::string packed = pack(call);
    require(pack(bundle::unpack_call(packed)) == packed, "a call is stored as it was read");
  });
  call.graph = ir::simplify(call.graph);
  bundle::likely_kernels(call, codegen::find_target((choice & 2) != 0 ? "sm_90" : "x86-64-v3"));
}

Strings graph_seeds() {
  Strings all{std::string(1, '\1').append(pack(affine()))};
  for (const std::string& program : short_programs()) {
    bundle::Call call = call_of(graph_of(program));
    if (call.graph.size() > 100) continue;
    if (all.size() % 3 == 0) call.layouts[0].strides = {1, 2};
    call.layouts[1].donated = all.size() % 3 == 1;
    all.push_back(std::string(1, all.size() % 2 == 0 ? '\0' : '\2').append(pack(call)));
  }
  return all;
}

}  // namespace

const Target kBundle{"bundle", read_bundle, bundle_seeds};
const Target kGraph{"graph", read_graph, graph_seeds};

}  // namespace hotfuse::fuzz

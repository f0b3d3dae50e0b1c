// Simplified graphs as bytes. Ops and dtypes go by name, so that their tables may be reordered and
// a later release still reads what this one wrote. docs/bundles.md gives the layout.
#pragma once

#include "cache/packing.hpp"
#include "ir/graph.hpp"

namespace hotfuse::bundle {

/// Source locations are left out, so equal graphs give equal bytes.
void pack_graph(cache::Packer& out, const ir::Graph& simplified);

/// Checks all of it: the result is well typed, and any other bytes are an error.
ir::Graph unpack_graph(cache::Unpacker& in);

DType unpack_dtype(cache::Unpacker& in);

/// Reads the number that begins a part. Throws unless it is from 1 to `newest`.
void unpack_version(cache::Unpacker& in, std::int64_t newest);

}  // namespace hotfuse::bundle

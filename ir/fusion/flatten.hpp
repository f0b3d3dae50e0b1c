// A map over many short rows, such as scaling each channel of an image, as one long row.
#pragma once

#include "ir/fusion/draft.hpp"

namespace hotfuse::ir {

/// Joins the rows of a lone map, if each access is dense or the same in every row, and returns
/// whether it did. Stages before the map repeat the latter kind in scratch, for a tile's length.
bool flatten_rows(Pieces& pieces, Draft& draft);

}  // namespace hotfuse::ir

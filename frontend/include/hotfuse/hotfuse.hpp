// The whole C++ API of Hotfuse.
#pragma once

#include "hotfuse/array.hpp"
#include "hotfuse/autodiff.hpp"
#include "hotfuse/control.hpp"
#include "hotfuse/elementwise.hpp"
#include "hotfuse/jit.hpp"
#include "hotfuse/nn.hpp"
#include "hotfuse/npy.hpp"
#include "hotfuse/ops.hpp"
#include "hotfuse/optim.hpp"
#include "hotfuse/options.hpp"
#include "hotfuse/stats.hpp"
#include "hotfuse/text.hpp"
#include "hotfuse/vmap.hpp"

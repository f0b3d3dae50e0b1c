// Entry points that compile, load and launch kernels. The CUBIN that the linker makes here is its
// PTX behind a header. A real CUBIN is refused, as by a driver for another chip.

#include <algorithm>
#include <cstring>

#include "standins/cuda/driver.hpp"

namespace standin::cuda {
namespace {

constexpr int kInvalidImage = 200;
constexpr int kNoBinaryForGpu = 209;
constexpr int kNotFound = 500;
constexpr uint32_t kDefaultSharedBytes = 48 << 10;
constexpr std::string_view kCubinMagic = "\177stand-in CUBIN for ";

/// The error log among the options of a compilation.
class ErrorLog {
 public:
  ErrorLog(unsigned count, const int* options, void** values) {
    constexpr int kBuffer = 5, kBufferSize = 6;
    if (count > 0 && (options == nullptr || values == nullptr))
      refuse(kInvalidValue, "the options are null");
    for (unsigned i = 0; i < count; ++i) {
      if (options[i] == kBuffer) buffer_ = static_cast<char*>(values[i]);
      if (options[i] == kBufferSize)
        size_ = static_cast<unsigned>(reinterpret_cast<uintptr_t>(values[i]));
    }
  }

  void write(const std::string& text) const {
    if (buffer_ != nullptr) std::snprintf(buffer_, size_, "%s", text.c_str());
  }

 private:
  char* buffer_ = nullptr;
  size_t size_ = 0;
};

struct Link {
  ErrorLog log;
  std::string cubin;
};

Handles<Handle, Link>& links() {
  static auto* const handles = new Handles<Handle, Link>("link");
  return *handles;
}

std::string cubin_header() { return fmt::format("{}sm_{}\n", kCubinMagic, chip()); }

std::vector<ptx::Kernel> compile(std::string_view text, const ErrorLog& log) {
  ++machine().counts.compilations;
  try {
    return ptx::parse(text, chip(), machine().config.driver_version);
  } catch (const Failure& failure) {
    log.write(failure.why);
    // A correct program cannot always know that the driver is too old.
    if (failure.code == ptx::kUnsupportedVersion) answer(failure.code);
    throw;
  }
}

std::vector<ptx::Kernel> read_image(std::string_view image, const ErrorLog& log) {
  if (const std::string header = cubin_header(); image.starts_with(header)) {
    return ptx::parse(image.substr(header.size()), chip(), INT32_MAX);
  }
  if (image.starts_with("\177ELF") || image.starts_with(kCubinMagic)) answer(kNoBinaryForGpu);
  if (image.find(".version") == std::string_view::npos) answer(kInvalidImage);
  return compile(image, log);
}

void load(Handle* handle, const void* image, const ErrorLog& log) {
  auto module = std::make_shared<Module>(Module{current().device});
  if (image == nullptr) refuse(kInvalidValue, "the image is null");
  for (ptx::Kernel& kernel : read_image(static_cast<const char*>(image), log)) {
    const uint32_t spare = kDefaultSharedBytes - kernel.shared_bytes;
    module->functions.push_back(
        std::make_shared<Function>(Function{std::move(kernel), module->device, spare}));
  }
  out(handle) = driver().modules.add(std::move(module));
}

void check_shape(const Function& function, const KernelCall& call) {
  constexpr ptx::Dimensions kMostBlocks{INT32_MAX, 65535, 65535}, kMostThreads{1024, 1024, 64};
  const ptx::Kernel& kernel = function.kernel;
  for (int axis = 0; axis < 3; ++axis) {
    if (call.grid[axis] == 0 || call.grid[axis] > kMostBlocks[axis]) {
      refuse(kInvalidValue, "{} blocks along {}", call.grid[axis], "xyz"[axis]);
    }
    if (call.block[axis] == 0 || call.block[axis] > kMostThreads[axis]) {
      refuse(kInvalidValue, "{} threads along {}", call.block[axis], "xyz"[axis]);
    }
  }
  const uint32_t threads = call.block[0] * call.block[1] * call.block[2];
  if (threads > kernel.most_threads) {
    refuse(kInvalidValue, "{} threads in a block, but {} takes {}", threads, kernel.name,
           kernel.most_threads);
  }
  if (kernel.required_block[0] != 0 && call.block != kernel.required_block) {
    refuse(kInvalidValue, "the block is not the one that {} requires", kernel.name);
  }
  if (call.shared_bytes > function.most_dynamic_shared) {
    refuse(kInvalidValue, "{} bytes of dynamic shared memory, but {} may have {}",
           call.shared_bytes, kernel.name, function.most_dynamic_shared);
  }
}

std::string arguments(const ptx::Kernel& kernel, const KernelCall& call) {
  std::string bytes(kernel.parameter_bytes, static_cast<char>(kPoison));
  if (call.parameters != nullptr && call.extra != nullptr)
    refuse(kInvalidValue, "both kernelParams and extra are given");
  if (call.extra == nullptr) {
    for (size_t i = 0; i < kernel.parameters.size(); ++i) {
      if (call.parameters == nullptr || call.parameters[i] == nullptr)
        refuse(kInvalidValue, "parameter {} is missing", i);
      std::memcpy(&bytes[kernel.parameters[i].offset], call.parameters[i],
                  kernel.parameters[i].size);
    }
    return bytes;
  }
  std::array<void*, 3> settings{};  // The end, the buffer and its size.
  for (void** setting = call.extra; *setting != nullptr; setting += 2) {
    const auto key = reinterpret_cast<uintptr_t>(*setting);
    if (key >= settings.size()) refuse(kInvalidValue, "extra has the unknown key {}", key);
    settings[key] = setting[1];
  }
  if (settings[1] == nullptr || settings[2] == nullptr ||
      *static_cast<size_t*>(settings[2]) != bytes.size()) {
    refuse(kInvalidValue, "extra must hold a buffer of {} bytes", bytes.size());
  }
  return {static_cast<const char*>(settings[1]), bytes.size()};
}

}  // namespace

Work kernel_work(const KernelCall& call) {
  const int device = current().device;
  const std::shared_ptr<Function>& function = driver().functions.at(call.function);
  if (function->device != device) refuse(kInvalidHandle, "the function is of another context");
  check_shape(*function, call);
  const ptx::Launch launch{call.grid, call.block, call.shared_bytes,
                           arguments(function->kernel, call)};
  return [weak = std::weak_ptr(function), launch] {
    const std::shared_ptr<Function> loaded = weak.lock();
    if (!loaded) refuse(kLaunchFailed, "a graph runs a kernel whose module is unloaded");
    ptx::execute(machine(), loaded->device, loaded->kernel, launch);
  };
}

STANDIN_ENTRY cuLinkCreate_v2(unsigned count, int* options, void** values, Handle* link) {
  return entry(__func__, [&] {
    current();
    out(link) = links().add(std::make_shared<Link>(Link{{count, options, values}}));
  });
}

STANDIN_ENTRY cuLinkAddData_v2(Handle handle, int type, void* data, size_t bytes,
                               const char* /*name*/, unsigned /*count*/, int* /*options*/,
                               void** /*values*/) {
  return entry(__func__, [&] {
    constexpr int kCubin = 0, kPtx = 1;
    Link& link = *links().at(handle);
    if (type == kCubin) answer(kNoBinaryForGpu);
    if (type != kPtx || !link.cubin.empty())
      refuse(kNotSupported, "the stand-in links one PTX input");
    const auto* text = static_cast<const char*>(data);
    if (text == nullptr || bytes == 0 || text[bytes - 1] != '\0')
      refuse(kInvalidValue, "PTX must end in NUL");
    compile(text, link.log);
    link.cubin = cubin_header() + text;
  });
}

STANDIN_ENTRY cuLinkComplete(Handle handle, void** cubin, size_t* bytes) {
  return entry(__func__, [&] {
    Link& link = *links().at(handle);
    if (link.cubin.empty()) refuse(kInvalidValue, "the link has no input");
    out(cubin) = link.cubin.data();
    if (bytes != nullptr) *bytes = link.cubin.size() + 1;
  });
}

STANDIN_ENTRY cuLinkDestroy(Handle handle) {
  // The CUBIN dies with its link.
  return entry(__func__, [&] { std::ranges::fill(links().remove(handle)->cubin, '\0'); });
}

STANDIN_ENTRY cuModuleLoadData(Handle* module, const void* image) {
  return entry(__func__, [&] { load(module, image, {0, nullptr, nullptr}); });
}

STANDIN_ENTRY cuModuleLoadDataEx(Handle* module, const void* image, unsigned count, int* options,
                                 void** values) {
  return entry(__func__, [&] { load(module, image, {count, options, values}); });
}

STANDIN_ENTRY cuModuleGetFunction(Handle* handle, Handle module, const char* name) {
  return entry(__func__, [&] {
    current();
    if (name == nullptr) refuse(kInvalidValue, "the name is null");
    for (const auto& function : driver().modules.at(module)->functions) {
      if (function->kernel.name != name) continue;
      if (function->handle == nullptr) function->handle = driver().functions.add(function);
      out(handle) = function->handle;
      return;
    }
    refuse(kNotFound, "the module has no kernel {}", name);
  });
}

/// Waits for the device, whose queued work may use the module.
STANDIN_ENTRY cuModuleUnload(Handle handle) {
  return entry(__func__, [&] {
    if (driver().modules.at(handle)->device != current().device)
      refuse(kInvalidContext, "the module is of another context");
    check_unsafe_call();
    machine().synchronize(current().device);
    const std::shared_ptr<Module> module = driver().modules.remove(handle);
    for (const auto& function : module->functions) {
      if (function->handle != nullptr) driver().functions.remove(function->handle);
    }
  });
}

STANDIN_ENTRY cuFuncSetAttribute(Handle handle, int attribute, int value) {
  return entry(__func__, [&] {
    constexpr int kMostDynamicShared = 8;
    current();
    Function& function = *driver().functions.at(handle);
    if (attribute != kMostDynamicShared)
      refuse(kNotSupported, "the stand-in lacks attribute {}", attribute);
    if (value < 0 || value + function.kernel.shared_bytes > most_shared_bytes()) {
      refuse(kInvalidValue, "a block may have {} bytes of shared memory", most_shared_bytes());
    }
    function.most_dynamic_shared = value;
  });
}

STANDIN_ENTRY cuLaunchKernel(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                             unsigned block_x, unsigned block_y, unsigned block_z,
                             unsigned shared_bytes, Handle stream, void** parameters,
                             void** extra) {
  return entry(__func__, [&] {
    const KernelCall call{
        function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, parameters,
        extra};
    submit(stream, kernel_work(call), true);
  });
}

}  // namespace standin::cuda

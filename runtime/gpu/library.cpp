#include "runtime/gpu/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>

#include "runtime/gpu/driver.hpp"
#include "support/error.hpp"

namespace hotfuse::runtime::gpu {

Library::Library(std::span<const char* const> names, const Toolkit& toolkit,
                 std::string_view advice) {
  std::string reason;
  const auto open = [&](const std::string& folder, int flags) {
    for (const char* name : names) {
      name_ = name;
      handle_ = dlopen((folder + name).c_str(), RTLD_NOW | RTLD_LOCAL | flags);
      if (handle_ != nullptr) return true;
      // A library that is there and fails says more than one that is absent.
      const char* text = dlerror();
      if (text != nullptr && flags == 0 &&
          (reason.empty() ||
           !std::string_view(text).starts_with(folder + name + ": cannot open"))) {
        reason = text;
      }
    }
    return false;
  };
  if (open("", RTLD_NOLOAD) || open("", 0)) return;
  if (toolkit.variable != nullptr) {
    for (const char* root :
         {static_cast<const char*>(secure_getenv(toolkit.variable)), toolkit.root}) {
      if (root != nullptr && *root == '/' && open(fmt::format("{}/{}/", root, toolkit.folder), 0)) {
        return;
      }
    }
  }
  fail(ErrorKind::Device, "{} ({})", advice, reason);
}

std::string Library::path() const {
  const link_map* loaded = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) == 0 ? loaded->l_name
                                                                            : name_;
}

void* Library::find(const char* symbol) const { return dlsym(handle_, symbol); }

void* Library::require(const char* symbol) const {
  void* address = find(symbol);
  if (address == nullptr)
    fail(ErrorKind::Device, "{} is too old: it lacks {}; update it", name_, symbol);
  return address;
}

}  // namespace hotfuse::runtime::gpu

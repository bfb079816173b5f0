// Keeps the caches of yoke and of its drivers in the build folder, away from the user's own.
#include <gtest/gtest.h>

#include <cstdlib>

namespace {

struct CacheInBuildFolder : testing::Environment {
  void SetUp() override { setenv("XDG_CACHE_HOME", YOKE_BUILD_DIR "/cache", 1); }
};

const auto* const registered = testing::AddGlobalTestEnvironment(new CacheInBuildFolder);

}  // namespace

// PoCL's compiler leaks whenever it builds a kernel that its own cache lacks.
// NOLINTNEXTLINE(clang-diagnostic-reserved-identifier,cert-dcl*,readability-identifier-naming)
extern "C" const char* __lsan_default_suppressions() { return "leak:libpocl.so\nleak:libLLVM\n"; }

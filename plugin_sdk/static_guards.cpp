// Lets a forked child initialise a function's static that another thread of its parent had begun,
// and that it would else wait for for good. pthread_once does the same. The library that has this
// file is linked with --wrap=__cxa_guard_acquire.
#include <cxxabi.h>
#include <unistd.h>

#include <atomic>

// NOLINTBEGIN(clang-diagnostic-reserved-identifier, readability-identifier-naming, cert-dcl*)
extern "C" int __real___cxa_guard_acquire(abi::__guard* guard);

// The first byte of a guard says that it is done. libstdc++ uses only its first half, so the second
// can name the process that came last. Each library calls its own copy, which cannot be hidden: ld
// would refuse a program whose libraries take the wrapped function from ThreadSanitizer.
extern "C" [[gnu::visibility("protected")]] int __wrap___cxa_guard_acquire(abi::__guard* guard) {
  static_assert(sizeof *guard == 2 * sizeof(pid_t));
  const pid_t self = getpid();
  const pid_t earlier = std::atomic_ref(reinterpret_cast<pid_t*>(guard)[1]).exchange(self);
  const bool is_done = std::atomic_ref(*reinterpret_cast<char*>(guard)) != 0;
  if (earlier != 0 && earlier != self && !is_done) abi::__cxa_guard_abort(guard);
  return __real___cxa_guard_acquire(guard);
}
// NOLINTEND(clang-diagnostic-reserved-identifier, readability-identifier-naming, cert-dcl*)
